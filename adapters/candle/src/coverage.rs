//! How much of one storage a set of views reaches.

use std::ops::Range;

use candle_core::Layout;

/// The elements of one storage that some view reaches.
#[derive(Debug, Default)]
pub(crate) struct Coverage {
    /// Runs of neighbouring elements, which may overlap.
    runs: Vec<Range<usize>>,
}

impl Coverage {
    pub(crate) fn add(&mut self, view: &Layout) {
        if view.dims().contains(&0) {
            return;
        }
        // The order of the axes does not change what is reached. Taking the tightest first makes
        // a transposed or broadcast tensor one run, instead of one for each element.
        let mut axes: Vec<_> = view.stride().iter().zip(view.dims()).collect();
        axes.sort_unstable();

        let mut starts = vec![view.start_offset()];
        let mut run_length = 1;
        for (&stride, &steps) in axes {
            if stride <= run_length {
                run_length += (steps - 1) * stride;
            } else {
                let along_axis = |&start| (0..steps).map(move |step| start + step * stride);
                starts = starts.iter().flat_map(along_axis).collect();
            }
        }
        self.runs.extend(starts.into_iter().map(|start| start..start + run_length));
    }

    /// How many different elements are reached.
    pub(crate) fn elements(mut self) -> usize {
        self.runs.sort_unstable_by_key(|run| run.start);
        let mut elements = 0;
        let mut counted_to = 0;
        for run in self.runs {
            elements += run.end.saturating_sub(run.start.max(counted_to));
            counted_to = counted_to.max(run.end);
        }
        elements
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn any_view() -> impl Strategy<Value = Layout> {
        (vec((0..5_usize, 0..14_usize), 0..4), 0..30_usize).prop_map(|(axes, offset)| {
            let (dims, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
            Layout::new(dims.into(), strides, offset)
        })
    }

    fn every_offset(view: &Layout) -> Vec<usize> {
        let offset_of = |mut index: usize| {
            let mut offset = view.start_offset();
            for (steps, stride) in view.dims().iter().zip(view.stride()) {
                offset += index % steps * stride;
                index /= steps;
            }
            offset
        };
        (0..view.shape().elem_count()).map(offset_of).collect()
    }

    proptest! {
        #![proptest_config(test_support::seeded(2000))]

        #[test]
        fn the_count_is_that_of_visiting_every_element(views in vec(any_view(), 0..4)) {
            let mut coverage = Coverage::default();
            for view in &views {
                coverage.add(view);
            }
            let visited: HashSet<_> = views.iter().flat_map(every_offset).collect();
            prop_assert_eq!(coverage.elements(), visited.len());
        }
    }

    #[test]
    fn a_transposed_and_broadcast_matrix_is_one_run() {
        let mut coverage = Coverage::default();
        coverage.add(&Layout::new((8, 400, 300).into(), vec![0, 1, 400], 0));
        assert_eq!(coverage.runs.len(), 1);
        assert_eq!(coverage.elements(), 120_000);
    }
}
