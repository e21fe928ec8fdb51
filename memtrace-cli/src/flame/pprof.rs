//! A profile for pprof: gzipped protobuf. The messages have only the fields that are written.

use std::collections::HashMap;
use std::io::{self, Write};

use crate::run::Run;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::profile::Profile;

/// Writes the profile with every name in it, so that pprof needs no binary.
pub fn write(out: &mut dyn Write, profile: &Profile, run: &Run) -> io::Result<()> {
    let mut strings = Strings::default();
    // The format reserves string 0 for the empty one, and id 0 for none.
    strings.index("");
    let id = |index: usize| index as u64 + 1;

    let mut message = ProfileMessage {
        // Go's name for live bytes, which tools built on pprof know.
        sample_types: vec![ValueType {
            name: strings.index("inuse_space"),
            unit: strings.index("bytes"),
        }],
        mappings: vec![Mapping { id: id(0), has_functions: true }],
        unix_ns: signed(run.start_unix_ms.saturating_mul(1_000_000).saturating_add(profile.at_ns)),
        comments: vec![strings.index(&profile.title)],
        ..ProfileMessage::default()
    };
    for (index, frame) in profile.frames.iter().enumerate() {
        // Without a `system_name`, pprof leaves the name as it is, and cuts no `<...>` out of it.
        let name = strings.index(&frame.name);
        let file = strings.index(frame.file.as_deref().unwrap_or_default());
        message.functions.push(Function { id: id(index), name, file });
        let line = Line { function: id(index), line: frame.line.unwrap_or(0).into() };
        message.locations.push(Location { id: id(index), mapping: id(0), lines: vec![line] });
    }
    for (stack, weight) in &profile.stacks {
        let locations = stack.iter().rev().copied().map(id).collect();
        message.samples.push(Sample { locations, values: vec![signed(weight.bytes)] });
    }
    message.strings = strings.list;

    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&message.encode_to_vec())?;
    gzip.finish().map(drop)
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

/// The table that every other message refers to for its text.
#[derive(Default)]
struct Strings<'a> {
    list: Vec<String>,
    indices: HashMap<&'a str, i64>,
}

impl<'a> Strings<'a> {
    fn index(&mut self, text: &'a str) -> i64 {
        *self.indices.entry(text).or_insert_with(|| {
            self.list.push(text.to_owned());
            self.list.len() as i64 - 1
        })
    }
}

#[derive(Message)]
struct ProfileMessage {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "9")]
    unix_ns: i64,
    #[prost(int64, repeated, tag = "13")]
    comments: Vec<i64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// The innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
}
