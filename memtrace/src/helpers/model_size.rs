//! How many parameters a model has.

use std::fmt::{self, Display, Formatter};

use crate::helpers::error::InvalidArgument;
use memtrace_format::units::{Bytes, Printable};

/// Each is a thousand times the one before.
const SCALES: [&str; 5] = ["", "K", "M", "B", "T"];

/// A model's parameter count and, where element sizes are given, its bytes.
///
/// ```
/// struct Llama;
///
/// let size = memtrace::ModelSize::of::<Llama>()
///     .with_shape(&[32_000, 4096], None)
///     .with_count(6_607_343_616, None);
/// assert_eq!(size.to_string(), "Llama contains 6.74B parameters.");
/// assert_eq!(size.with_scale("M")?.to_string(), "Llama contains 6738.42M parameters.");
/// # Ok::<(), memtrace::InvalidArgument>(())
/// ```
///
/// Counts are 128 bits wide and saturate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ModelSize {
    name: String,
    parameters: u128,
    /// `None` once a tensor has been added without its size.
    bytes: Option<u128>,
    /// An index into [`SCALES`], or `None` for whichever reads best.
    scale: Option<usize>,
}

impl ModelSize {
    /// A model with this name and no parameters yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), parameters: 0, bytes: Some(0), scale: None }
    }

    /// A model named after its type, without the module path or generic arguments.
    pub fn of<Model: ?Sized>() -> Self {
        let path = std::any::type_name::<Model>().split('<').next().unwrap_or_default();
        Self::new(path.rsplit([':', '&', ' ']).next().unwrap_or_default())
    }

    /// Adds a tensor of this shape, with the size of one element if that is known.
    pub fn with_shape(self, shape: &[usize], element_bytes: Option<u64>) -> Self {
        let elements =
            shape.iter().fold(1_u128, |count, &length| count.saturating_mul(length as u128));
        self.with(elements, element_bytes.map(|bytes| elements.saturating_mul(bytes.into())))
    }

    /// Adds this many elements, with the size of one if that is known.
    pub fn with_count(self, elements: u64, element_bytes: Option<u64>) -> Self {
        let elements = u128::from(elements);
        self.with(elements, element_bytes.map(|bytes| elements * u128::from(bytes)))
    }

    /// Adds this many elements that take `bytes` together, as a quantized tensor's do.
    pub fn with_stored(self, elements: u64, bytes: u64) -> Self {
        self.with(elements.into(), Some(bytes.into()))
    }

    fn with(self, elements: u128, bytes: Option<u128>) -> Self {
        Self {
            parameters: self.parameters.saturating_add(elements),
            bytes: self.bytes.zip(bytes).map(|(so_far, more)| so_far.saturating_add(more)),
            ..self
        }
    }

    /// Chooses how the count is shown: in `K`, `M`, `B` or `T`, as a whole number with `none`, or
    /// in whichever reads best with `auto`, the default.
    ///
    /// # Errors
    ///
    /// For any other scale.
    pub fn with_scale(self, scale: &str) -> Result<Self, InvalidArgument> {
        let scale = match &*scale.trim().to_uppercase() {
            "AUTO" => None,
            "NONE" => Some(0),
            suffix => Some(SCALES.iter().position(|&known| known == suffix).ok_or_else(|| {
                InvalidArgument(format!(
                    "unknown scale {scale:?}; choose from: auto, none, K, M, B, T"
                ))
            })?),
        };
        Ok(Self { scale, ..self })
    }

    /// The number of parameters.
    pub fn parameters(&self) -> u128 {
        self.parameters
    }

    /// What they take, if every tensor's size was given.
    pub fn bytes(&self) -> Option<u128> {
        self.bytes
    }

    /// Logs the sentence on rank 0, as [`log_gpu_memory`](crate::log_gpu_memory) does its line.
    pub fn log(&self) {
        super::log::log(self);
    }
}

impl Display for ModelSize {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let scaled = |scale: usize| self.parameters as f64 / 1000_f64.powi(scale as i32);
        // The first at which the count does not round up to 1000.00.
        let natural = || (0..SCALES.len()).find(|&scale| scaled(scale) < 999.995);
        write!(f, "{} contains ", Printable(&self.name))?;
        match self.scale.or_else(natural).unwrap_or(SCALES.len() - 1) {
            0 if self.parameters == 1 => f.write_str("1 parameter.")?,
            0 => write!(f, "{} parameters.", self.parameters)?,
            scale => write!(f, "{:.2}{} parameters.", scaled(scale), SCALES[scale])?,
        }
        match self.bytes.and_then(|bytes| u64::try_from(bytes).ok()) {
            Some(bytes @ 1..) => write!(f, " Its weights take {}.", Bytes(bytes)),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ModelSize;

    fn count(parameters: u64) -> ModelSize {
        ModelSize::new("M").with_count(parameters, None)
    }

    #[test]
    fn counts_read_naturally_at_every_boundary() {
        let cases = [
            (0, "0 parameters"),
            (1, "1 parameter"),
            (999, "999 parameters"),
            (1_000, "1.00K parameters"),
            (999_994, "999.99K parameters"),
            (999_995, "1.00M parameters"),
            (999_999, "1.00M parameters"),
            (1_000_000, "1.00M parameters"),
            (6_740_000_000, "6.74B parameters"),
            (999_999_999_999, "1.00T parameters"),
        ];
        for (parameters, text) in cases {
            assert_eq!(count(parameters).to_string(), format!("M contains {text}."));
        }
    }

    #[test]
    fn a_scale_can_be_chosen_and_an_unknown_one_is_an_error() {
        let shown = |scale| count(1_500_000).with_scale(scale).map(|size| size.to_string());
        assert_eq!(shown(" k ").unwrap(), "M contains 1500.00K parameters.");
        assert_eq!(shown("none").unwrap(), "M contains 1500000 parameters.");
        assert_eq!(shown("auto").unwrap(), "M contains 1.50M parameters.");
        assert!(shown("G").unwrap_err().to_string().starts_with("unknown scale \"G\""));
    }

    #[test]
    fn bytes_are_known_only_if_every_element_size_is() {
        let size =
            ModelSize::new("M").with_shape(&[1024, 1024], Some(2)).with_stored(1 << 21, 1 << 20);
        assert_eq!(size.to_string(), "M contains 3.15M parameters. Its weights take 3.00 MiB.");
        assert_eq!(size.with_count(1, None).bytes(), None);
    }

    #[test]
    fn counts_cannot_overflow() {
        let twice = count(u64::MAX).with_count(u64::MAX, Some(u64::MAX));
        assert_eq!(twice.parameters(), 2 * u128::from(u64::MAX));
        assert_eq!(twice.with_shape(&[usize::MAX; 5], Some(8)).parameters(), u128::MAX);
        assert_eq!(count(0).with_shape(&[], None).with_shape(&[0, 7], None).parameters(), 1);
    }

    #[test]
    fn the_default_name_is_the_types() {
        struct Llama<T>(T);
        assert_eq!(ModelSize::of::<Llama<Vec<f32>>>(), ModelSize::new("Llama"));
        assert_eq!(ModelSize::of::<&mut Llama<u8>>(), ModelSize::new("Llama"));
    }
}
