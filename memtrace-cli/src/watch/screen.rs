//! The live view: draws the page whenever there is news or a key is pressed.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use ratatui::Frame;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;

use super::follower::Follower;
use super::job::{self, Rank};
use super::page::{self, Focus, Room};
use super::terminal::Terminal;

/// While many long files are read, the ranks that are ready are shown this often.
const PROGRESS: Duration = Duration::from_millis(500);

enum Message {
    News(Vec<Rank>),
    Input(Event),
}

type Outbox = SyncSender<Result<Message>>;

/// Runs until the user quits. Files are read on another thread, so that neither a long one nor a
/// file system that hangs keeps a key waiting.
pub fn run(
    mut terminal: Terminal,
    files: &[PathBuf],
    timeout: Duration,
    interval: Duration,
) -> Result<()> {
    let mut view = View {
        ranks: files.iter().map(|file| Rank::unread(file)).collect(),
        color: memtrace_core::base::env::wants_color(&io::stdout()),
        ..View::default()
    };
    let (outbox, inbox) = mpsc::sync_channel(1);
    let files = files.to_vec();
    spawn("files", outbox.clone(), move |outbox| {
        follow(Follower::of_each(&files, timeout), interval, outbox)
    })?;
    spawn("keys", outbox, read_input)?;
    loop {
        terminal.draw(|frame| view.paint(frame)).context("cannot draw on the terminal")?;
        match inbox.recv()?? {
            Message::News(ranks) => view.ranks = ranks,
            Message::Input(Event::Key(key)) if key.is_release() => {}
            Message::Input(Event::Key(KeyEvent { code, modifiers, .. })) => {
                match (code, modifiers.contains(KeyModifiers::CONTROL)) {
                    (KeyCode::Char('q' | 'Q'), _) | (KeyCode::Char('c'), true) => return Ok(()),
                    #[cfg(unix)]
                    (KeyCode::Char('z'), true) => terminal.suspend()?,
                    _ => view.press(code),
                }
            }
            // A frame is drawn at whatever size the window has.
            Message::Input(_) => {}
        }
    }
}

/// Starts a thread whose failure ends the command.
fn spawn(
    name: &'static str,
    outbox: Outbox,
    work: impl FnOnce(&Outbox) -> Result<()> + Send + 'static,
) -> io::Result<()> {
    let supervised = move || {
        let result = panic::catch_unwind(AssertUnwindSafe(|| work(&outbox)));
        if let Err(error) = result.unwrap_or_else(|_| Err(anyhow!("reading {name} panicked"))) {
            let _ = outbox.send(Err(error));
        }
    };
    thread::Builder::new().name(name.into()).spawn(supervised).map(drop)
}

fn follow(mut followers: Vec<Follower>, interval: Duration, outbox: &Outbox) -> Result<()> {
    loop {
        let mut shown_at = Instant::now();
        for index in 0..followers.len() {
            followers[index].look()?;
            if index + 1 == followers.len() || shown_at.elapsed() >= PROGRESS {
                let ranks = followers.iter().map(Follower::rank).collect();
                if outbox.send(Ok(Message::News(ranks))).is_err() {
                    return Ok(());
                }
                shown_at = Instant::now();
            }
        }
        thread::sleep(interval);
    }
}

fn read_input(outbox: &Outbox) -> Result<()> {
    loop {
        let event = event::read().context("cannot read the keyboard")?;
        if outbox.send(Ok(Message::Input(event))).is_err() {
            return Ok(());
        }
    }
}

#[derive(Default)]
struct View {
    ranks: Vec<Rank>,
    focus: Focus,
    /// How many of the page's lines are above the window.
    scroll: usize,
    /// How many lines the window showed last.
    rows: usize,
    color: bool,
}

impl View {
    fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Up | KeyCode::Char('k') => self.scroll = self.scroll.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.scroll += 1,
            KeyCode::PageUp => self.scroll = self.scroll.saturating_sub(self.rows),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll += self.rows,
            KeyCode::End => self.scroll = usize::MAX,
            KeyCode::Home => (self.scroll, self.focus) = (0, Focus::default()),
            KeyCode::Left | KeyCode::Char('h') => self.step(self.ranks.len() - 1),
            KeyCode::Right | KeyCode::Char('l') => self.step(1),
            KeyCode::Tab => self.focus.space += 1,
            _ => {}
        }
    }

    /// Moves down the list of ranks, and around.
    fn step(&mut self, places: usize) {
        let order = job::order(&self.ranks);
        let place = (self.focus.place_in(&order) + places) % order.len();
        self.focus.file = Some(order[place]);
    }

    fn paint(&mut self, frame: &mut Frame<'_>) {
        let (area, buffer) = (frame.area(), frame.buffer_mut());
        let height = usize::from(area.height);
        let page = page::page(&self.ranks, self.focus, Room::of_window(area.width.into(), height));
        // The last row lists the keys, unless there is hardly another.
        self.rows = if height > 2 { height - 1 } else { height };
        let hidden = page.len().saturating_sub(self.rows);
        self.scroll = self.scroll.min(hidden);

        let mut lines: Vec<_> = page.into_iter().skip(self.scroll).take(self.rows).collect();
        lines.resize(self.rows, Line::default());
        lines.push(self.keys(hidden));
        for (line, row) in lines.iter().zip(area.rows()) {
            buffer.set_line(row.x, row.y, line, row.width);
        }
        if !self.color {
            buffer.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
        }
    }

    /// Those that would do something now.
    fn keys(&self, hidden: usize) -> Line<'static> {
        let rank = self.focus.rank_in(&self.ranks);
        let below = hidden - self.scroll;
        let scroll = if below > 0 { format!("scroll ({below} more)") } else { "scroll".into() };
        let keys = [
            Some(("q", "quit".to_owned())),
            (hidden > 0).then_some(("↑↓", scroll)),
            (self.ranks.len() > 1).then(|| ("←→", "rank".to_owned())),
            (page::owned_spaces(rank).len() > 1).then(|| ("tab", "other owners".to_owned())),
        ];
        let spans = |(key, does): (&'static str, String)| [key.bold(), format!(" {does}   ").dim()];
        keys.into_iter().flatten().flat_map(spans).collect()
    }
}
