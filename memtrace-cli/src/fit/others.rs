//! The fields that the question does not name, any of which might move the peak as well.

use std::hash::{DefaultHasher, Hash, Hasher};

use memtrace::FieldValue;

const MAX_FIELDS: usize = 64;

/// The values that a field had over some calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// Always the one with this hash.
    One(u64),
    Several,
}

impl Seen {
    pub fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::Several }
    }
}

#[derive(Debug)]
pub struct Other {
    pub name: String,
    /// Its latest value in this recording.
    last: Option<i64>,
    reports: u64,
    /// Whether it has risen by one with each call. `None` until it has been seen twice.
    counts: Option<bool>,
}

impl Other {
    /// Whether it only numbers the scope's calls, of which there were `calls`, as `step` does.
    pub fn is_a_counter(&self, calls: u64) -> bool {
        self.counts == Some(true) && self.reports >= calls
    }
}

#[derive(Debug, Default)]
pub struct Others(pub Vec<Other>);

impl Others {
    /// Takes note of a value on a report that covers `calls`, and gives the field's index.
    pub fn add(&mut self, name: &str, value: &FieldValue, calls: u64) -> Option<(usize, Seen)> {
        let index = self.0.iter().position(|other| other.name == name).or_else(|| {
            (self.0.len() < MAX_FIELDS).then(|| {
                self.0.push(Other { name: name.to_owned(), last: None, reports: 0, counts: None });
                self.0.len() - 1
            })
        })?;
        let other = &mut self.0[index];
        let now = if let FieldValue::Int(now) = *value { Some(now) } else { None };
        if let Some(last) = std::mem::replace(&mut other.last, now) {
            let is_next = now == last.checked_add_unsigned(calls);
            other.counts = Some(is_next && other.counts != Some(false));
        }
        other.reports += 1;

        let mut hasher = DefaultHasher::new();
        value.to_string().hash(&mut hasher);
        Some((index, Seen::One(hasher.finish())))
    }

    pub fn end_recording(&mut self) {
        self.0.iter_mut().for_each(|other| other.last = None);
    }
}
