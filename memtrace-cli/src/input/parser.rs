//! Says what one line is.

use std::borrow::Cow;

use memtrace::__private::recording::{
    CheckpointPart, Closing, DeviceTime, Dropped, End, FORMAT, Header, HighPoint, Opening, Record,
    Refusal, Sample,
};
use memtrace::Report;
use serde::Deserialize;
use serde_json::{Value, from_str};

use super::error::{Cause, TooLong};
use super::lines::Line;

/// How the recorder starts every line, and the first.
const TYPE_FIRST: &str = r#"{"type":""#;
const HEADER_START: &[u8] = br#"{"type":"header","format":"#;

/// Owns what the latest line's [`Record`] borrows.
#[derive(Default)]
pub struct Parser {
    opening: Option<Opening>,
    report: Option<Report>,
    closing: Option<Closing>,
    device_time: Option<DeviceTime>,
    sample: Option<Sample>,
    peak: Option<HighPoint>,
    refusal: Option<Refusal>,
    dropped: Option<Dropped>,
    checkpoint: Option<CheckpointPart<'static>>,
    end: Option<End>,
}

/// What a line after the first turned out to be.
pub enum Parsed<'a> {
    Record(Record<'a>),
    /// The start of another recording.
    Header,
    /// A type from a later release.
    Unknown,
    /// The start of a line whose rest is missing.
    Torn,
    Damaged(String),
}

impl Parser {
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
            "close" => Record::Close(self.closing.insert(from_str(text)?)),
            "device_time" => Record::DeviceTime(self.device_time.insert(from_str(text)?)),
            "sample" => Record::Sample(self.sample.insert(from_str(text)?)),
            "peak" => Record::Peak(self.peak.insert(from_str(text)?)),
            "out_of_memory" => Record::Refusal(self.refusal.insert(from_str(text)?)),
            "dropped" => Record::Dropped(self.dropped.insert(from_str(text)?)),
            "checkpoint" => Record::Checkpoint(self.checkpoint.insert(from_str(text)?)),
            "end" => Record::End(self.end.insert(from_str(text)?)),
            "header" => return Ok(Parsed::Header),
            // A line of an unknown type must still be JSON.
            _ => return type_of(text).map(|_| Parsed::Unknown),
        }))
    }
}

/// Cuts a path to twice the longest that the runtime makes, since every command keeps many.
fn bound(path: &mut Cow<'_, str>) {
    const MAX_BYTES: usize = 16 << 10;
    if path.len() > MAX_BYTES {
        *path = format!("{}…", &path[..path.floor_char_boundary(MAX_BYTES)]).into();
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
