//! A two-layer network in plain Rust, for the examples to train. It knows nothing of memtrace.

/// A row-major matrix.
#[derive(Clone, Debug)]
pub struct Matrix {
    rows: usize,
    columns: usize,
    values: Vec<f32>,
}

impl Matrix {
    fn from_fn(rows: usize, columns: usize, mut value: impl FnMut(usize, usize) -> f32) -> Self {
        let values = (0..rows * columns).map(|at| value(at / columns, at % columns)).collect();
        Self { rows, columns, values }
    }

    /// The rows and the columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    fn at(&self, row: usize, column: usize) -> f32 {
        self.values[row * self.columns + column]
    }

    fn transposed(&self) -> Self {
        Self::from_fn(self.columns, self.rows, |row, column| self.at(column, row))
    }

    fn times(&self, other: &Self) -> Self {
        let mut values = vec![0.0; self.rows * other.columns];
        for (sums, left) in values.chunks_mut(other.columns).zip(self.values.chunks(self.columns)) {
            for (factor, right) in left.iter().zip(other.values.chunks(other.columns)) {
                sums.iter_mut().zip(right).for_each(|(sum, value)| *sum += factor * value);
            }
        }
        Self { rows: self.rows, columns: other.columns, values }
    }

    fn zip_with(&self, other: &Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        let values = self.values.iter().zip(&other.values).map(|(&a, &b)| combine(a, b)).collect();
        Self { values, ..*self }
    }
}

/// Values in `-scale..scale` that are the same on every run.
fn noise(rows: usize, columns: usize, scale: f32, mut state: u32) -> Matrix {
    Matrix::from_fn(rows, columns, |_, _| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state as f32 / u32::MAX as f32 * 2.0 - 1.0) * scale
    })
}

const INPUTS: usize = 32;
const HIDDEN: usize = 256;

/// Samples of a smooth function, for the network to learn.
#[derive(Debug)]
pub struct Batch {
    inputs: Matrix,
    targets: Matrix,
}

impl Batch {
    /// `size` samples; another `seed` gives other ones.
    pub fn new(size: usize, seed: u32) -> Self {
        let inputs = noise(size, INPUTS, 1.0, seed);
        let target = |row, _| (2.0 * inputs.at(row, 0)).sin() + inputs.at(row, 1) * 0.5;
        Self { targets: Matrix::from_fn(size, 1, target), inputs }
    }
}

/// What a forward pass computed, and the backward pass needs.
#[derive(Debug)]
pub struct Activations {
    hidden: Matrix,
    errors: Matrix,
}

impl Activations {
    /// The mean squared error.
    pub fn loss(&self) -> f32 {
        self.errors.values.iter().map(|error| error * error).sum::<f32>() / self.errors.rows as f32
    }
}

/// The network's weights.
#[derive(Debug)]
pub struct Network {
    /// The hidden layer's, and the output's.
    pub weights: [Matrix; 2],
}

impl Default for Network {
    fn default() -> Self {
        Self { weights: [noise(INPUTS, HIDDEN, 0.2, 1), noise(HIDDEN, 1, 0.05, 2)] }
    }
}

impl Network {
    /// Predicts the batch's targets.
    pub fn forward(&self, batch: &Batch) -> Activations {
        let sums = batch.inputs.times(&self.weights[0]);
        let hidden = sums.zip_with(&sums, |sum, _| sum.tanh());
        let errors =
            hidden.times(&self.weights[1]).zip_with(&batch.targets, |got, want| got - want);
        Activations { hidden, errors }
    }

    /// The gradient of the loss for each of the weights.
    pub fn backward(&self, batch: &Batch, activations: &Activations) -> [Matrix; 2] {
        let Activations { hidden, errors } = activations;
        let at_output = errors.zip_with(errors, |error, _| 2.0 * error / errors.rows as f32);
        let at_hidden = at_output.times(&self.weights[1].transposed());
        let at_sums = at_hidden.zip_with(hidden, |gradient, tanh| gradient * (1.0 - tanh * tanh));
        [batch.inputs.transposed().times(&at_sums), hidden.transposed().times(&at_output)]
    }

    /// Takes one step down the gradients.
    pub fn descend(&mut self, gradients: &[Matrix; 2]) {
        const LEARNING_RATE: f32 = 0.1;
        for (weights, gradient) in self.weights.iter_mut().zip(gradients) {
            *weights = weights.zip_with(gradient, |weight, slope| weight - LEARNING_RATE * slope);
        }
    }
}

/// Compiles and runs the code in the README and the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/setup.md")]
struct Manual;
