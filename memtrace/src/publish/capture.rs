//! The user's fields, from a `tracing` value to a copy and back.

use std::fmt::{Debug, Write};

use tracing::Value;
use tracing::field::{Field, Visit};

use crate::model::fields::FieldValue;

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
        self.0(field, FieldValue::Text(value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        // `format!` would panic on a `Display` that returns an error.
        let mut text = String::new();
        let _ = write!(text, "{value:?}");
        self.0(field, FieldValue::Text(text));
    }
}
