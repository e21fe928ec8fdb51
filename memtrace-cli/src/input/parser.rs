//! Says what one line is.

use std::borrow::Cow;

use memtrace_format::history::History;
use memtrace_format::holdings;
use memtrace_format::record::{
    Closing, DeviceTime, Dropped, End, FORMAT, Header, HighPoint, Opening, Record, Refusal, Sample,
};
use memtrace_format::report::Report;
use memtrace_format::wire::{self, Call};
use serde::Deserialize;
use serde_json::{Value, from_str};

use super::checkpoint::FactLine;
use super::error::{Cause, TooLong};
use super::lines::Line;
use super::old;
use super::sites::{Sites, bound};

/// How the recorder starts every line, and the first.
const TYPE_FIRST: &str = r#"{"type":""#;
const HEADER_START: &[u8] = br#"{"type":"header","format":"#;

/// Owns what the latest line's [`Record`] borrows.
#[derive(Default)]
pub struct Parser {
    is_old: bool,
    memory_limit_bytes: Option<u64>,
    sites: Sites,

    opening: Option<Opening>,
    report: Option<Report>,
    closing: Option<Closing>,
    device_time: Option<DeviceTime>,
    sample: Option<Sample>,
    peak: Option<HighPoint>,
    refusal: Option<Refusal>,
    dropped: Option<Dropped>,
    history: Option<History>,
    end: Option<End>,
}

/// What a line after the first turned out to be.
pub enum Parsed<'a> {
    Record(Record<'a>),
    /// The start of another recording.
    Header,
    Checkpoint(wire::Checkpoint),
    Fact(FactLine),
    OldCheckpoint(old::Part),
    /// A site, which is kept here, or a type from a later release.
    Nothing,
    /// The start of a line whose rest is missing.
    Torn,
    Damaged(String),
}

impl Parser {
    pub fn new(header: &Header) -> Self {
        Self {
            is_old: header.format <= old::FORMAT,
            memory_limit_bytes: header.memory_limit_bytes,
            ..Self::default()
        }
    }

    pub fn parse(&mut self, line: &Line<'_>) -> Parsed<'_> {
        let Some(bytes) = line.text else {
            return Parsed::Damaged(format!("it is {TooLong}"));
        };
        let (cut_short, reason) = match str::from_utf8(bytes).map(|text| self.parse_json(text)) {
            Ok(Ok(parsed)) => return parsed,
            Ok(Err(error)) => {
                (error.is_eof() || (error.is_syntax() && !line.ended), explain(&error))
            }
            Err(error) => (error.error_len().is_none(), "it is not UTF-8".to_owned()),
        };
        // Joining files puts the second's header right after the first's torn line.
        if memchr::memmem::find(bytes, HEADER_START).is_some() {
            Parsed::Header
        } else if cut_short {
            Parsed::Torn
        } else {
            Parsed::Damaged(reason)
        }
    }

    fn parse_json(&mut self, text: &str) -> serde_json::Result<Parsed<'_>> {
        // Serde's tagged enums buffer the whole line first. The recorder's own lines need one pass.
        let leading = text.strip_prefix(TYPE_FIRST).and_then(|rest| rest.split_once('"'));
        let kind = match leading {
            Some((kind, _)) if !kind.contains('\\') => Cow::Borrowed(kind),
            _ => type_of(text)?,
        };
        Ok(Parsed::Record(match &*kind {
            "open" | "scope" | "device_time" | "sample" if !self.is_old => {
                let unknown = || Parsed::Damaged("the line of its site is missing".to_owned());
                return Ok(self
                    .parse_with_sites(&kind, text)?
                    .map_or_else(unknown, Parsed::Record));
            }
            "open" => {
                let opening = self.opening.insert(from_str(text)?);
                [&mut opening.scope, &mut opening.path].into_iter().for_each(bound);
                Record::Open(opening)
            }
            "scope" => {
                let report = self.report.insert(from_str(text)?);
                [&mut report.scope, &mut report.path].into_iter().for_each(bound);
                Record::Report(report)
            }
            "device_time" => Record::DeviceTime(self.device_time.insert(from_str(text)?)),
            "sample" => Record::Sample(self.sample.insert(from_str(text)?)),
            "close" => Record::Close(self.closing.insert(from_str(text)?)),
            "peak" => Record::Peak(self.peak.insert(from_str(text)?)),
            "out_of_memory" => Record::Refusal(self.refusal.insert(from_str(text)?)),
            "history" => Record::History(self.history.insert(from_str(text)?)),
            "dropped" => Record::Dropped(self.dropped.insert(from_str(text)?)),
            "end" => Record::End(self.end.insert(from_str(text)?)),
            "site" if self.sites.add(from_str(text)?) => return Ok(Parsed::Nothing),
            "site" => return Ok(Parsed::Damaged("there are too many sites".to_owned())),
            "checkpoint" if self.is_old => return from_str(text).map(Parsed::OldCheckpoint),
            "checkpoint" => return from_str(text).map(Parsed::Checkpoint),
            "fact" => return from_str(text).map(Parsed::Fact),
            "header" => return Ok(Parsed::Header),
            // A line of an unknown type must still be JSON.
            _ => return type_of(text).map(|_| Parsed::Nothing),
        }))
    }

    /// `None` if the line names a site that is not known.
    fn parse_with_sites(
        &mut self,
        kind: &str,
        text: &str,
    ) -> serde_json::Result<Option<Record<'_>>> {
        let (sites, memory_limit_bytes) = (&self.sites, self.memory_limit_bytes);
        Ok(match kind {
            "open" | "scope" => {
                let mut call: Call<'_> = from_str(text)?;
                sites.find(call.site, call.named.take()).map(|site| match kind {
                    "open" => Record::Open(self.opening.insert(call.into_opening(&site))),
                    _ => Record::Report(
                        self.report.insert(call.into_report(&site, memory_limit_bytes)),
                    ),
                })
            }
            "device_time" => {
                let wire::DeviceTime { id, site, named, device, at, ns } = from_str(text)?;
                sites.find(site, named).map(|site| {
                    let (scope, path, device) =
                        (site.scope.clone(), site.path.clone(), device.into_owned().into());
                    let time = DeviceTime {
                        id,
                        scope,
                        path,
                        bare_path: None,
                        device,
                        start_ns: at,
                        device_elapsed_ns: ns,
                    };
                    Record::DeviceTime(self.device_time.insert(time))
                })
            }
            _ => {
                let sample = from_str::<Sample<wire::Owner>>(text)?.with_owners(|listed| {
                    let site = sites.find(listed.site, listed.named)?;
                    let mut owner = holdings::owner(&site.path, listed.bytes);
                    (owner.file, owner.line) =
                        (site.line > 0).then(|| (site.file.to_string(), site.line)).unzip();
                    (owner.estimated, owner.thread, owner.during) =
                        (listed.estimated, listed.thread, listed.during);
                    Some(owner)
                });
                sample.map(|sample| {
                    Record::Sample(self.sample.insert(Sample { memory_limit_bytes, ..sample }))
                })
            }
        })
    }
}

/// The `type` of a line, wherever it is among the keys.
fn type_of(text: &str) -> serde_json::Result<Cow<'_, str>> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object")]
    struct Tagged<'a> {
        #[serde(rename = "type", borrow)]
        kind: Cow<'a, str>,
    }

    from_str(text).map(|Tagged { kind }| kind)
}

pub(super) fn parse_header(bytes: &[u8]) -> Result<Header, Cause> {
    let value: Value = serde_json::from_slice(bytes).map_err(|error| {
        let is_ours = bytes.iter().zip(HEADER_START).all(|(found, ours)| found == ours);
        match bytes {
            // A lone brace starts any indented JSON.
            [b'{' | b'['] | [b'[', b'{', ..] => Cause::ForeignJson,
            _ if is_ours && error.is_eof() => Cause::TornHeader,
            _ if is_ours => Cause::BadHeader(explain(&error)),
            [b'{', ..] => Cause::ForeignJson,
            _ => Cause::NotJson,
        }
    })?;
    // The format comes first, since a newer header may have other keys.
    match (value["type"].as_str(), value["format"].as_u64()) {
        (Some("header"), Some(format)) if format > FORMAT.into() => Err(Cause::NewerFormat(format)),
        (Some("header"), Some(1..)) => {
            Header::deserialize(value).map_err(|error| Cause::BadHeader(explain(&error)))
        }
        (Some("header"), _) if value.get("start_unix_ms").is_some() => {
            Err(Cause::BadHeader("`format` is not a positive integer".to_owned()))
        }
        (Some("open" | "scope" | "close"), _) if value["id"].is_u64() => Err(Cause::NoHeader),
        (Some("dropped"), _) if value["bytes"].is_u64() => Err(Cause::NoHeader),
        _ => Err(Cause::ForeignJson),
    }
}

/// The parser's message, without its "line 1", which is not the file's.
fn explain(error: &serde_json::Error) -> String {
    const MAX_BYTES: usize = 120;
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let message = &message[..message.floor_char_boundary(MAX_BYTES)];
    if error.is_syntax() {
        format!("it is not JSON ({message} at column {})", error.column())
    } else {
        message.to_owned()
    }
}
