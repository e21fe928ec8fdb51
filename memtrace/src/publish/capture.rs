//! The user's fields, from a `tracing` value to a copy and back.

use std::fmt::{self, Debug, Write};

use tracing::Value;
use tracing::field::{Field, Visit};

use memtrace_format::fields::FieldValue;
use memtrace_format::units::shortened;

/// A field's text is cut to this, since a copy is kept for as long as its call may be the peak's.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// A copy of `value`, or `None` if it records nothing, as `None` itself does. A value shows itself
/// only to a visitor, under a field, and any `field` will do.
pub(super) fn copy_of(value: &dyn Value, field: &Field) -> Option<FieldValue> {
    let mut copy = None;
    value.record(field, &mut Copier(|_: &Field, value| copy = Some(value)));
    copy
}

/// Copies of the values that `record` shows a visitor, each with its field's index.
pub(crate) fn copies_of(record: impl FnOnce(&mut dyn Visit)) -> Vec<(usize, FieldValue)> {
    let mut copies = Vec::new();
    record(&mut Copier(|field: &Field, value| copies.push((field.index(), value))));
    copies
}

pub(super) fn as_value(value: &FieldValue) -> &dyn Value {
    match value {
        FieldValue::Bool(value) => value,
        FieldValue::Int(value) => value,
        FieldValue::UInt(value) => value,
        FieldValue::Float(value) => value,
        FieldValue::Text(value) => value,
        _ => &tracing::field::Empty,
    }
}

/// Hands on a copy of each value.
struct Copier<F>(F);

impl<F: FnMut(&Field, FieldValue)> Visit for Copier<F> {
    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0(field, FieldValue::Bool(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0(field, FieldValue::Int(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0(field, FieldValue::unsigned(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0(field, FieldValue::Float(value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0(field, FieldValue::Text(shortened(value, MAX_TEXT_BYTES).into_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        // `format!` would panic on a `Display` that returns an error.
        let mut text = Start(String::new());
        let _ = write!(text, "{value:?}");
        if text.0.len() > MAX_TEXT_BYTES {
            self.record_str(field, &text.0);
        } else {
            self.0(field, FieldValue::Text(text.0));
        }
    }
}

/// Keeps a little more than [`MAX_TEXT_BYTES`]. It takes the rest without an error, which the
/// program's `Debug` might unwrap.
struct Start(String);

impl Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = (MAX_TEXT_BYTES + 1).saturating_sub(self.0.len());
        self.0.push_str(&text[..text.ceil_char_boundary(room)]);
        Ok(())
    }
}
