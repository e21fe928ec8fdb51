//! A record as a line that is not too long to be read.

use crate::model::fields::Fields;
use crate::model::record::{Holdings, MAX_LINE_BYTES, Record};

/// Puts the record's line into `line`, with whatever has no limit of its own cut down to fit.
#[inline]
pub(super) fn write(record: Record<'_>, line: &mut Vec<u8>) {
    record.write_line(line);
    if line.len() > MAX_LINE_BYTES {
        write_shortened(record, line);
    }
}

#[cold]
fn write_shortened(record: Record<'_>, line: &mut Vec<u8>) {
    // An escape is up to six times as long as its character.
    let shorten = |fields: &mut Fields| fields.shorten(MAX_LINE_BYTES / 12);
    let drop_stacks = |holdings: &mut Holdings| holdings.stacks = None;
    match record {
        Record::Report(report) => {
            let mut report = report.clone();
            shorten(&mut report.fields);
            Record::Report(&report).write_line(line);
        }
        Record::Peak(point) => {
            let mut point = point.clone();
            shorten(&mut point.fields);
            Record::Peak(&point).write_line(line);
            if line.len() > MAX_LINE_BYTES {
                drop_stacks(&mut point.holdings);
                Record::Peak(&point).write_line(line);
            }
        }
        Record::Refusal(refusal) => {
            let mut refusal = refusal.clone();
            shorten(&mut refusal.fields);
            Record::Refusal(&refusal).write_line(line);
            if line.len() > MAX_LINE_BYTES {
                drop_stacks(&mut refusal.holdings);
                Record::Refusal(&refusal).write_line(line);
            }
        }
        Record::Sample(sample) => {
            let mut sample = sample.clone();
            sample.holdings.iter_mut().for_each(drop_stacks);
            Record::Sample(&sample).write_line(line);
        }
        Record::End(end) => {
            let mut sizes: Vec<_> = end.heap_live_bytes.values().collect();
            let mut end = end.clone();
            sizes.sort_unstable();
            end.heap_live_bytes.retain(|_, bytes| *bytes > *sizes[sizes.len() / 2]);
            write(Record::End(&end), line);
        }
        _ => {}
    }
}
