//! Least squares over every subset of the terms.
//!
//! The best subset without a negative factor is the non-negative least-squares solution. Eight terms
//! are few enough to try them all, which also shows the others that the data would bear.

use std::array;

use super::formula::{Formula, Point, Sizes, Term};

const TERMS: usize = Term::ALL.len();
/// A term is a mix of the others if they leave less than this share of its square unexplained.
const MIN_PIVOT: f64 = 1e-11;

type Matrix = [[f64; TERMS]; TERMS];

/// The best factors for one subset of the terms.
#[derive(Clone, Debug)]
pub struct Solution {
    pub formula: Formula,
    /// The sum of the squared errors.
    pub squares: f64,
    /// The indices of the subset's terms in [`Term::ALL`].
    subset: Vec<usize>,
    /// The inverse of the subset's products, in the rows and columns of its terms.
    inverse: Matrix,
}

impl Solution {
    pub fn terms(&self) -> usize {
        self.subset.len()
    }

    /// How much `squares` would rise without the term that does least, the constant aside.
    pub fn least_contribution(&self) -> f64 {
        (self.subset.iter().zip(&self.formula.0))
            .filter(|(_, (term, _))| !term.is_constant())
            .map(|(&index, (_, factor))| factor * factor / self.inverse[index][index])
            .fold(f64::INFINITY, f64::min)
    }

    /// The formula's standard error at `sizes`, for each byte of noise in the points.
    pub fn sensitivity(&self, sizes: Sizes) -> f64 {
        let values = Term::ALL.map(|term| term.value(sizes));
        let row = |&row: &usize| values[row] * dot(&self.subset, &self.inverse[row], &values);
        self.subset.iter().map(row).sum::<f64>().max(0.0).sqrt()
    }
}

/// A solution for each subset whose factors are all positive, and that leaves a point to check it.
pub fn solutions(points: &[Point]) -> Vec<Solution> {
    let (mut products, mut moments) = (Matrix::default(), [0.0; TERMS]);
    for point in points {
        let values = Term::ALL.map(|term| term.value(point.sizes));
        for (row, value) in values.iter().enumerate() {
            moments[row] += value * point.bytes;
            products[row] = array::from_fn(|column| products[row][column] + value * values[column]);
        }
    }

    let solve = |members: u32| {
        let subset: Vec<_> = (0..TERMS).filter(|index| members >> index & 1 == 1).collect();
        let inverse = invert(&products, &subset)?;
        let term = |&index: &usize| (Term::ALL[index], dot(&subset, &inverse[index], &moments));
        let formula = Formula(subset.iter().map(term).collect());
        formula.0.iter().all(|&(_, factor)| factor > 0.0).then(|| {
            let square = |point: &Point| (formula.bytes(point.sizes) - point.bytes).powi(2);
            Solution { squares: points.iter().map(square).sum(), formula, subset, inverse }
        })
    };
    let subsets = (1..1_u32 << TERMS).filter(|it| (it.count_ones() as usize) < points.len());
    subsets.filter_map(solve).collect()
}

fn dot(subset: &[usize], left: &[f64; TERMS], right: &[f64; TERMS]) -> f64 {
    subset.iter().map(|&index| left[index] * right[index]).sum()
}

/// Gauss-Jordan elimination in place, on the diagonal, as suits a positive definite matrix. Its
/// accuracy does not depend on the terms' scales.
fn invert(products: &Matrix, subset: &[usize]) -> Option<Matrix> {
    let mut matrix = *products;
    for &step in subset {
        let pivot = std::mem::replace(&mut matrix[step][step], 1.0);
        if pivot <= MIN_PIVOT * products[step][step] {
            return None;
        }
        matrix[step] = matrix[step].map(|value| value / pivot);
        for &row in subset.iter().filter(|&&row| row != step) {
            let factor = std::mem::take(&mut matrix[row][step]);
            matrix[row] =
                array::from_fn(|column| matrix[row][column] - factor * matrix[step][column]);
        }
    }
    Some(matrix)
}
