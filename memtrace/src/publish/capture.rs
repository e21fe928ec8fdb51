//! The user's fields, from a `tracing` value to a copy and back.

use std::fmt::{Debug, Write};

use tracing::Value;
use tracing::field::{Field, Visit};

use crate::model::fields::FieldValue;

/// A copy of `value`, or `None` if it records nothing, as `None` itself does. A value shows itself
/// only to a visitor, under a field, and any `field` will do.
pub(super) fn copy_of(value: &dyn Value, field: &Field) -> Option<FieldValue> {
    let mut copy = Copier(None);
    value.record(field, &mut copy);
    copy.0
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

struct Copier(Option<FieldValue>);

impl Visit for Copier {
    fn record_bool(&mut self, _: &Field, value: bool) {
        self.0 = Some(FieldValue::Bool(value));
    }

    fn record_i64(&mut self, _: &Field, value: i64) {
        self.0 = Some(FieldValue::Int(value));
    }

    fn record_u64(&mut self, _: &Field, value: u64) {
        self.0 = Some(FieldValue::unsigned(value));
    }

    fn record_f64(&mut self, _: &Field, value: f64) {
        self.0 = Some(FieldValue::Float(value));
    }

    fn record_str(&mut self, _: &Field, value: &str) {
        self.0 = Some(FieldValue::Text(value.to_owned()));
    }

    fn record_debug(&mut self, _: &Field, value: &dyn Debug) {
        // `format!` would panic on a `Display` that returns an error.
        let mut text = String::new();
        let _ = write!(text, "{value:?}");
        self.0 = Some(FieldValue::Text(text));
    }
}
