//! Takes over the terminal, and gives it back however the command ends.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, panic};

use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};

/// Leaving the alternate screen twice would move the cursor back over a panic's message.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// The terminal in raw mode, on its alternate screen.
pub struct Terminal {
    /// Never dropped: ratatui would then print to a terminal that may have hung up, and panic.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

impl Terminal {
    /// `None` if standard output is no terminal that can be drawn on.
    pub fn take() -> io::Result<Option<Self>> {
        if !io::stdout().is_terminal() || env::var_os("TERM").is_some_and(|term| term == "dumb") {
            return Ok(None);
        }
        let screen = ratatui::Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?;
        let tell = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            give_back();
            tell(panic);
        }));
        #[cfg(unix)]
        give_back_on_signals()?;
        let terminal = Self { screen: ManuallyDrop::new(screen) };
        // It fails where there is a screen and no keyboard, as under `setsid`.
        Ok(enter().is_ok().then_some(terminal))
    }

    /// Draws nothing once another thread's panic or a signal has given the terminal back.
    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        let _whole_frame = io::stdout().lock();
        if IS_TAKEN.load(Ordering::SeqCst) {
            self.screen.draw(paint)?;
        }
        Ok(())
    }

    /// Stops the process as Ctrl-Z does outside raw mode, and returns when it is continued.
    #[cfg(unix)]
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        signal_hook::low_level::raise(signal_hook::consts::SIGTSTP)?;
        enter()?;
        // The screen is blank, so the next frame must be drawn whole.
        self.screen.swap_buffers();
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

fn enter() -> io::Result<()> {
    let mut out = io::stdout().lock();
    terminal::enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::SeqCst);
    execute!(out, EnterAlternateScreen, terminal::Clear(terminal::ClearType::All))
}

fn give_back() {
    let mut out = io::stdout().lock();
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        // A terminal that has hung up refuses both, and needs neither.
        let _ = terminal::disable_raw_mode();
        let _ = execute!(out, LeaveAlternateScreen, cursor::Show);
    }
}

/// The process still ends by the signal, which is what a shell or a scheduler looks for.
#[cfg(unix)]
fn give_back_on_signals() -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let wait = move || {
        for signal in signals.forever() {
            // Held to the end, so that the terminal is not taken again meanwhile.
            let _out = io::stdout().lock();
            give_back();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
}
