//! `memtrace flame`: the peak, a leak or the death, by scope and call stack.

mod binary;
mod call_sites;
mod folded;
mod html;
mod moment;
mod pprof;
mod profile;
mod symbols;
mod trim;

use std::path::{Path, PathBuf};

use crate::run::Run;
use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use memtrace::summary::Resource;
use memtrace_format::space::SpaceId;

use crate::destination::Destination;
use crate::{input, output, run};
use binary::Search;
pub use html::{Graph, SCRIPT, STYLE};
use moment::Wanted;
pub use moment::{Moments, place};
use profile::Profile;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub use trim::PRELOAD;

/// Draw who holds the peak, a leak or the memory at death, by scope and call stack.
///
/// Call stacks need a recording made with MEMTRACE_STACKS=on.
#[derive(Debug, clap::Args)]
#[expect(clippy::doc_markdown, reason = "this is --help text, where backticks would be printed")]
pub struct Args {
    /// A recording, plain or gzipped, or - for standard input.
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The file to write, or - for standard output.
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What to write [default: by OUT's extension, and folded for standard output]
    #[arg(long)]
    format: Option<Format>,
    /// Which memory to draw [default: the one closest to its limit]
    #[arg(long)]
    resource: Option<Drawable>,
    /// Which device or space to draw, such as cuda:1.
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// Draw what the leaking scopes still hold, instead of the peak.
    #[arg(long)]
    leak: bool,
    /// Draw the moment that memory ran out or the job was killed, instead of the peak.
    #[arg(long, conflicts_with = "leak")]
    death: bool,
    /// The program, a library or its debug file, where it is not at the recorded path. Repeatable.
    #[arg(long = "binary", value_name = "FILE")]
    binaries: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    /// One page with zoom and search, which works offline (.html).
    Html,
    /// A line for each stack, as flamegraph.pl and speedscope read (.folded, .txt).
    Folded,
    /// A profile for `go tool pprof` (.pprof, .pb.gz).
    Pprof,
}

/// The resources that have owners.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum Drawable {
    Heap,
    Vram,
}

impl Format {
    fn of(output: &Path) -> Result<Self> {
        let name = output.to_string_lossy().to_lowercase();
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        if ends_with(&[".html", ".htm"]) {
            Ok(Self::Html)
        } else if name == "-" || ends_with(&[".folded", ".collapsed", ".txt"]) {
            Ok(Self::Folded)
        } else if ends_with(&[".pprof", ".pprof.gz", ".prof", ".pb", ".pb.gz"]) {
            Ok(Self::Pprof)
        } else {
            bail!(
                "cannot tell the format from the name {}: add --format html, folded or pprof",
                output.display()
            )
        }
    }
}

impl Args {
    fn wanted(&self) -> Result<Wanted<'_>> {
        let resource = self.resource.map(|resource| match resource {
            Drawable::Heap => Resource::Heap,
            Drawable::Vram => Resource::Vram,
        });
        ensure!(
            resource != Some(Resource::Heap) || self.device.is_none(),
            "the heap is on no device: leave out --device or --resource"
        );
        Ok(Wanted { resource, device: self.device.as_deref() })
    }
}

/// Reads a whole recording, and names the functions that allocated if it has call stacks.
pub fn read_with_call_sites(path: &Path) -> Result<Run, input::Error> {
    let mut moments = Moments::default();
    let mut run = run::read(path, |record| moments.add(record))?;
    add_call_sites(&mut run, &mut moments);
    Ok(run)
}

/// The same for a run and the moments that were read with it.
pub fn add_call_sites(run: &mut Run, moments: &mut Moments) {
    moments.show_as_in(run);
    call_sites::add(run, moments);
}

/// The moments of one space that a report has graphs of, each with the name that its chart has for it.
pub fn for_report(moments: &Moments, run: &Run, space: &SpaceId) -> Vec<(&'static str, Profile)> {
    let (wanted, mut search) = (Wanted::just(space), Search::default());
    search.set_start_of_run(run.start_unix_ms);
    let all = [
        ("death", moments.death(wanted, run)),
        ("leak", moments.leak(wanted, run)),
        ("peak", moments.peak(wanted)),
    ];
    all.into_iter().filter_map(|(name, it)| Some((name, Profile::of(&it.ok()?, &search)))).collect()
}

/// When the graph of a space's leak is of.
pub fn leak_time(moments: &Moments, run: &Run, space: &SpaceId) -> Option<u64> {
    moments.leak(Wanted::just(space), run).ok().map(|moment| moment.at_ns)
}

/// Reads the recording, names its addresses, and writes the graph.
pub fn run(args: &Args) -> Result<()> {
    let format = args.format.map_or_else(|| Format::of(&args.output), Ok)?;
    let (destination, wanted) = (Destination::new(&args.output)?, args.wanted()?);
    let mut search = Search::among(&args.binaries)?;

    let mut moments = Moments::default();
    let run = run::read(&args.file, |record| moments.add(record))?;
    moments.show_as_in(&run);
    let moment = match args {
        Args { leak: true, .. } => moments.leak(wanted, &run),
        Args { death: true, .. } => moments.death(wanted, &run),
        _ => moments.peak(wanted),
    };
    let moment = moment.with_context(|| run.file.clone())?;
    search.set_start_of_run(run.start_unix_ms);
    let profile = Profile::of(&moment, &search);

    destination.write(|out| {
        match format {
            Format::Html => html::write(out, &profile, &run)?,
            Format::Folded => folded::write(out, &profile)?,
            Format::Pprof => pprof::write(out, &profile, &run)?,
        }
        Ok(())
    })?;
    if let Some(hint) = &profile.hint {
        output::tell("hint", format_args!("{hint}"));
    }
    Ok(())
}
