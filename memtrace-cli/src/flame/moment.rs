//! Picks the moment of a run that is drawn.

use std::borrow::Cow;
use std::fmt::Write;

use crate::run::Run;
use anyhow::{Context, Result, bail, ensure};
use memtrace::Fields;
use memtrace::summary::{Cause, Leak, Overview, Owner, Resource, StillLive};

use memtrace_analysis::text::space_name;
use memtrace_format::holdings;
use memtrace_format::record::{HighPoint, Holdings, Record, Refusal};
use memtrace_format::space::SpaceId;
use memtrace_format::units::{Bytes, Nanos};

/// The heap and more devices than any machine has, so only a damaged file reaches it.
const MAX_HISTORIES: usize = 129;
/// The samples that are kept of each. Older ones are thinned.
const MAX_SAMPLES: usize = 64;

const HOW_TO_RECORD: &str = "record with this release of memtrace, with memtrace::Allocator as the \
    global allocator for the heap, and with CUPTI installed for a device";

/// Which memory the user asked for. `None` leaves the choice open.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub resource: Option<Resource>,
    pub device: Option<&'a str>,
}

impl<'a> Wanted<'a> {
    pub fn just(space: &'a SpaceId) -> Self {
        Self { resource: Some(space.resource), device: space.device.as_deref() }
    }
}

/// What is drawn.
pub struct Moment<'a> {
    /// Says which moment of which memory it is.
    pub title: String,
    pub at_ns: u64,
    pub holdings: &'a Holdings,
    /// The paths to draw, with those inside them, and the threads. `None` draws all.
    only: Option<Vec<Cow<'a, str>>>,
}

impl Moment<'_> {
    /// Whether the owner is part of the picture.
    pub fn shows(&self, owner: &Owner) -> bool {
        self.only.as_ref().is_none_or(|labels| labels.iter().any(|label| stands_for(label, owner)))
    }

    fn bytes(&self) -> u64 {
        let shown = self.holdings.owners.iter().filter(|owner| self.shows(owner));
        shown.fold(0, |sum, owner| sum.saturating_add(owner.bytes))
    }
}

/// Whether an owner is the thread or the scope with this label, or is inside that scope.
pub fn stands_for(label: &str, owner: &Owner) -> bool {
    let own = holdings::label(&owner.path, owner.thread.as_deref(), None);
    own.strip_prefix(label).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The moments of a recording that may be asked for, in bounded memory.
#[derive(Default)]
pub struct Moments(Vec<History>);

/// Those of the heap, or of one device.
struct History {
    resource: Resource,
    device: Option<String>,
    peak: Option<HighPoint>,
    refusal: Option<Refusal>,
    /// Oldest first.
    samples: Vec<Timed>,
}

struct Timed {
    at_ns: u64,
    holdings: Holdings,
}

impl Moments {
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Peak(peak) => self.update(&peak.holdings, |it| it.peak = Some(peak.clone())),
            Record::Refusal(refusal) => {
                self.update(&refusal.holdings, |it| it.refusal = Some(refusal.clone()));
            }
            Record::Sample(sample) => {
                for holdings in &sample.holdings {
                    self.update(holdings, |it| it.add_sample(sample.at_ns, holdings));
                }
            }
            _ => {}
        }
    }

    /// Gives methods the names that they have in the run's report.
    pub fn show_as_in(&mut self, run: &Run) {
        let show = |path: &mut String| *path = run.names().shown(path);
        for History { peak, refusal, samples, .. } in &mut self.0 {
            let peak = peak.iter_mut().map(|it| (Some(&mut it.path), &mut it.holdings));
            let refusal = refusal.iter_mut().map(|it| (Some(&mut it.path), &mut it.holdings));
            let samples = samples.iter_mut().map(|it| (None, &mut it.holdings));
            for (path, holdings) in peak.chain(refusal).chain(samples) {
                let owners = holdings.owners.iter_mut();
                owners
                    .flat_map(|owner| owner.during.iter_mut().chain([&mut owner.path]))
                    .chain(path)
                    .for_each(show);
            }
        }
    }

    fn update(&mut self, Holdings { resource, device, .. }: &Holdings, f: impl Fn(&mut History)) {
        let is_it = |it: &History| it.resource == *resource && it.device == *device;
        if !self.0.iter().any(is_it) && self.0.len() < MAX_HISTORIES {
            let (resource, device) = (*resource, device.clone());
            self.0.push(History { resource, device, peak: None, refusal: None, samples: vec![] });
        }
        self.0.iter_mut().find(|it| is_it(it)).map(f);
    }

    /// The highest point of the fullest of the wanted.
    pub fn peak(&self, wanted: Wanted<'_>) -> Result<Moment<'_>> {
        let peaks = self.among(wanted)?.filter_map(History::highest);
        peaks.max_by_key(|peak| peak.holdings.fullness()).context("it has no peak")
    }

    /// What the leaking owners hold, in the fullest of the wanted that leaks.
    pub fn leak<'a>(&'a self, wanted: Wanted<'_>, run: &'a Run) -> Result<Moment<'a>> {
        let Overview { leaks, kept, .. } = &run.overview;
        let leaks = if leaks.is_empty() { kept } else { leaks };
        let moments = self.among(wanted)?.filter_map(|history| history.leak(leaks));
        let fullest = moments.max_by_key(|moment| moment.holdings.fullness());
        fullest.with_context(|| match leaks.first() {
            None => "no leak was found in it: leave out --leak to draw the peak".to_owned(),
            Some(leak) => format!(
                "its leak is of {}, and no owner of it is among what can be drawn: \
                 see `memtrace report`",
                label(leak.resource, leak.device.as_deref())
            ),
        })
    }

    /// What the owners of one leak hold.
    pub fn of_leak<'a>(&'a self, leak: &'a Leak) -> Option<Moment<'a>> {
        self.0.iter().find_map(|history| history.leak(std::slice::from_ref(leak)))
    }

    /// The last refusal that the program did not get over, or else a killed run's last sample.
    pub fn death(&self, wanted: Wanted<'_>, run: &Run) -> Result<Moment<'_>> {
        let refusals = self.among(wanted)?.filter_map(|it| Some((it, it.refusal.as_ref()?)));
        let fatal = refusals.filter(|(_, refusal)| !refusal.recovered);
        if let Some((history, refusal)) = fatal.max_by_key(|(_, refusal)| refusal.at_ns) {
            let Refusal { at_ns, requested_bytes, path, fields, holdings, .. } = refusal;
            let (memory, place) = (history.label(), place(path, fields));
            let title = format!("{memory} when {} was refused {place}", Bytes(*requested_bytes));
            return Ok(Moment { title, at_ns: *at_ns, holdings, only: None });
        }
        ensure!(
            !run.ending.is_success(),
            "the run ended in order, and no allocation of this memory failed for good: \
             leave out --death to draw the peak"
        );
        let last = self.among(wanted)?.filter_map(|it| Some((it, it.samples.last()?)));
        let (history, Timed { at_ns, holdings }) = last
            .max_by_key(|(_, sample)| sample.holdings.fullness())
            .context("it stops before its first sample: leave out --death to draw the peak")?;
        let title = format!("{} at the last sample, {} in", history.label(), Nanos(*at_ns));
        Ok(Moment { title, at_ns: *at_ns, holdings, only: None })
    }

    /// The histories that the user asked for, of which there is at least one.
    fn among(&self, wanted: Wanted<'_>) -> Result<impl Iterator<Item = &History>> {
        let found: Vec<_> = (self.0.iter())
            .filter(|it| wanted.resource.is_none_or(|resource| it.resource == resource))
            .filter(|it| wanted.device.is_none_or(|name| it.device.as_deref() == Some(name)))
            .collect();
        ensure!(!self.0.is_empty(), "it does not say who holds the memory: {HOW_TO_RECORD}");
        if found.is_empty() {
            let asked = label(wanted.resource.unwrap_or(Resource::Vram), wanted.device);
            let known: Vec<_> = self.0.iter().map(History::label).collect();
            bail!("it has no owners for {asked}, only for {}: {HOW_TO_RECORD}", known.join(", "));
        }
        Ok(found.into_iter())
    }
}

impl History {
    fn add_sample(&mut self, at_ns: u64, holdings: &Holdings) {
        if self.samples.len() == MAX_SAMPLES {
            let mut indices = 0..;
            self.samples.retain(|_| {
                indices.next().is_some_and(|index| index >= MAX_SAMPLES / 2 || index % 2 == 1)
            });
        }
        self.samples.push(Timed { at_ns, holdings: holdings.clone() });
    }

    fn label(&self) -> String {
        label(self.resource, self.device.as_deref())
    }

    /// The peak on record, unless the run died well above it before the next was written.
    fn highest(&self) -> Option<Moment<'_>> {
        let samples = self.samples.iter().map(|it| (it.at_ns, &it.holdings));
        let refusal = self.refusal.iter().map(|it| (it.at_ns, &it.holdings));
        let peak_bytes = self.peak.as_ref().map(|peak| peak.holdings.bytes);
        let higher = (samples.chain(refusal).max_by_key(|(_, holdings)| holdings.bytes))
            .filter(|(_, it)| Some(it.bytes - it.bytes / 100) > peak_bytes);
        if let Some((at_ns, holdings)) = higher {
            let title = format!("{} at its highest on record, {} in", self.label(), Nanos(at_ns));
            return Some(Moment { title, at_ns, holdings, only: None });
        }
        let HighPoint { at_ns, path, fields, holdings } = self.peak.as_ref()?;
        let title = format!("{} at its peak, {}", self.label(), place(path, fields));
        Some(Moment { title, at_ns: *at_ns, holdings, only: None })
    }

    /// A program frees its leaks on its way out, so this is the last sample in which their owners
    /// hold most of what leaked. A short run has none such, and its peak serves.
    fn leak<'a>(&'a self, leaks: &'a [Leak]) -> Option<Moment<'a>> {
        let is_here = |leak: &&Leak| leak.resource == self.resource && leak.device == self.device;
        let (mut paths, mut leaked) = (Vec::new(), 0_u64);
        for leak in leaks.iter().filter(is_here) {
            paths.extend(leak.still_live.iter().map(StillLive::label));
            // Memory outside scopes only grows in step with the loop.
            let path = if leak.cause == Cause::OutsideScopes { "" } else { &leak.path };
            paths.extend(leak.still_live.is_empty().then_some(path.into()));
            leaked = leaked.saturating_add(leak.to_bytes.saturating_sub(leak.from_bytes));
        }
        let moment = |at_ns, holdings| Moment {
            title: format!("{} that the leaking scopes hold, {} in", self.label(), Nanos(at_ns)),
            at_ns,
            holdings,
            only: Some(paths.clone()),
        };
        let samples = || self.samples.iter().map(|it| moment(it.at_ns, &it.holdings));
        let peak = self.peak.iter().map(|it| moment(it.at_ns, &it.holdings));
        (samples().rfind(|sample| sample.bytes() >= leaked / 4 * 3))
            .or_else(|| peak.chain(samples()).max_by_key(Moment::bytes))
            .filter(|moment| moment.bytes() > 0)
    }
}

/// `heap`, `VRAM on cuda:0`.
fn label(resource: Resource, device: Option<&str>) -> String {
    device.map_or_else(|| resource.name().to_owned(), |_| space_name(resource, device))
}

/// `in train_step/forward, step=3`.
pub fn place(path: &str, fields: &Fields) -> String {
    let mut text = if path.is_empty() { "outside scopes".to_owned() } else { format!("in {path}") };
    for (name, value) in fields.iter() {
        let _ = write!(text, ", {name}={value}");
    }
    text
}
