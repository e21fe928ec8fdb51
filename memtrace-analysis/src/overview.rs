//! The answers that an analysis gives.

use serde::{Serialize, Serializer};

use crate::leaks::verdict::{Finding, Leak};
use crate::names::Names;
use crate::peak::{OutOfMemory, Peak};
use crate::stats::ScopeStats;
use memtrace_format::host::{Host, RssParts};
use memtrace_format::space::Resource;

/// A run so far. `Display` prints the peaks, the whole table and the verdicts, without colour.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// The tree of scopes, each before its children, and siblings in the order they began.
    pub scopes: Vec<ScopeStats>,
    /// `LEAK`: memory that was still growing when the run's work ended. The most urgent comes first.
    pub leaks: Vec<Leak>,
    /// `KEPT`: memory that grew call by call, after which other work followed or the scope around it
    /// gave it back. A model that is loaded looks so, and so does a loop that leaks before an evaluation.
    pub kept: Vec<Leak>,
    /// Memory that rises and is no leak, or is not known to be one.
    pub(crate) findings: Vec<Finding>,
    /// The reports that have no row of their own because there were too many different names.
    /// The last row, `(other names)`, adds them up.
    pub overflow_reports: u64,
    /// The process's highest point on each device, then for the heap and the resident set.
    pub peaks: Vec<Peak>,
    /// The last allocation that failed on each device, and on the heap.
    pub out_of_memory: Vec<OutOfMemory>,
    /// What the resident set was made of at its highest reading, on Linux.
    pub rss_parts: Option<RssParts>,
    /// The most that the process's descendants were seen to hold together. A page that several share
    /// counts once.
    pub children_peak_bytes: Option<u64>,
    #[doc(hidden)]
    #[serde(rename = "mapped_files", serialize_with = "files_of")]
    pub host: Option<Host>,
    #[doc(hidden)]
    #[serde(skip)]
    pub names: Names,
}

#[expect(clippy::ref_option, reason = "serde passes a reference to the field")]
fn files_of<S: Serializer>(host: &Option<Host>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(host.iter().flat_map(|host| &host.highest.files))
}

impl Overview {
    /// The row for a path such as `train_step/forward`. Where that is the event's path for the methods
    /// of several types, it gives the first, and `train_step/Mlp::forward` gives any other.
    pub fn scope(&self, path: &str) -> Option<&ScopeStats> {
        let by_event = || self.scopes.iter().find(|stats| self.names.bare(&stats.path) == path);
        let by_path = |path: &str| self.scopes.iter().find(|stats| stats.path == path);
        by_path(path).or_else(by_event).or_else(|| by_path(&self.names.families.folded(path)))
    }

    /// Turns the paths of the records into those that are shown.
    pub(crate) fn into_shown(mut self) -> Self {
        let names = &self.names;
        for stats in &mut self.scopes {
            names.last_shown(&stats.path).inspect(|&name| name.clone_into(&mut stats.scope));
            names.show(&mut stats.path);
        }
        self.leaks.iter_mut().chain(&mut self.kept).for_each(|leak| leak.show_as(names));
        self.findings.iter_mut().for_each(|finding| names.show(&mut finding.path));
        for peak in &mut self.peaks {
            peak.path.iter_mut().for_each(|path| names.show(path));
            names.show_owners(&mut peak.owners);
        }
        for failure in &mut self.out_of_memory {
            names.show(&mut failure.path);
            failure.calls.iter_mut().for_each(|calls| names.show(&mut calls.path));
            names.show_owners(&mut failure.owners);
        }
        let files = self.host.iter_mut().flat_map(|host| &mut host.highest.files);
        files.flat_map(|file| &mut file.mapped_in).for_each(|path| names.show(path));
        self
    }

    /// The peak of a resource: of VRAM, that of the device where it was highest.
    pub fn peak(&self, resource: Resource) -> Option<&Peak> {
        self.peaks.iter().filter(|peak| peak.resource == resource).max_by_key(|peak| peak.bytes)
    }
}
