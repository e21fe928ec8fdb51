//! The diagnosis as people read it.

use std::io::{self, Write};

use memtrace::WaitedFor;
use memtrace_format::units::{Bytes, Nanos};

use super::answer::Stop;
use super::diagnosis::{Diagnosis, Finding};
use super::survey::{Card, Survey};
use super::timing::Timing;

pub fn machine(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let Diagnosis { memtrace, os, arch, survey, memory_limit_bytes, rank, .. } = diagnosis;
    writeln!(out, "memtrace      {memtrace} on {arch} {os}")?;
    writeln!(out, "driver        {}", driver(survey))?;
    writeln!(out, "CUPTI         {}", diagnosis.cupti)?;
    if survey.devices.is_empty() {
        writeln!(out, "devices       no GPU")?;
    }
    for (place, card) in survey.devices.iter().enumerate() {
        writeln!(out, "{:14}{}", if place == 0 { "devices" } else { "" }, device(card))?;
    }
    if let Some(waits_for) = diagnosis.waits_for {
        writeln!(out, "scopes wait   {}", wait(waits_for))?;
    }
    writeln!(out, "memory limit  {}", size(*memory_limit_bytes))?;
    writeln!(out, "rank          {rank}")?;
    writeln!(out, "\nChecks on cuda:{}", diagnosis.checked_device)
}

fn driver(survey: &Survey) -> String {
    let parts = [
        survey.simulated.then(|| "simulated".to_owned()),
        survey.driver_cuda_version.as_ref().map(|version| format!("CUDA {version}")),
        survey.driver_path.clone(),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
}

fn wait(waits_for: WaitedFor) -> &'static str {
    if waits_for == WaitedFor::Context {
        "for the whole context, if memtrace::init() comes before CUDA is used"
    } else {
        "for the default streams alone; the whole context takes a CUPTI as new as the driver, or \
         MEMTRACE_SYNC=context"
    }
}

fn device(card: &Card) -> String {
    let pools = if card.pools == Some(false) { ", no memory pools" } else { "" };
    let integrated = if card.integrated == Some(true) { ", shares system RAM" } else { "" };
    format!("[{}] {} [{}]{pools}{integrated}", card.ordinal, card.name, size(card.total_bytes))
}

fn size(bytes: Option<u64>) -> String {
    bytes.map_or_else(|| "unknown".to_owned(), |bytes| Bytes(bytes).to_string())
}

pub fn finding(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let mut row = |status, name, text: &str| writeln!(out, "  {status:9}{name:21}{text}");
    match &finding.stop {
        None => row("pass", finding.name, finding.assumption),
        Some(Stop::Skip { reason }) => row("skipped", finding.name, reason),
        Some(Stop::Fail { expected, seen }) => {
            row("FAIL", finding.name, finding.assumption)?;
            row("", "", &format!("expected: {expected}"))?;
            row("", "", &format!("seen:     {seen}"))
        }
    }
}

pub fn timings(out: &mut impl Write, timings: Result<&[Timing], &Stop>) -> io::Result<()> {
    writeln!(out, "\nMedian times, with the device idle")?;
    match timings {
        Ok(timings) => timings.iter().try_for_each(|Timing { name, median_ns, .. }| {
            writeln!(out, "  {name:38}{:>9}", Nanos(*median_ns).to_string())
        }),
        Err(Stop::Skip { reason }) => writeln!(out, "  skipped: {reason}"),
        Err(Stop::Fail { expected, seen }) => {
            writeln!(out, "  not measured: expected {expected}; seen {seen}")
        }
    }
}

pub fn totals(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let checks = &diagnosis.checks;
    let passed = checks.iter().filter(|finding| finding.stop.is_none()).count();
    let failed = checks.iter().filter(|finding| finding.failed()).count();
    let skipped = checks.len() - passed - failed;
    writeln!(out, "\n{passed} passed, {failed} failed, {skipped} skipped")?;
    if diagnosis.survey.simulated {
        writeln!(out, "The driver is simulated: none of this says anything about a GPU.")?;
    }
    Ok(())
}
