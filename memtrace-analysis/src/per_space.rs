//! A value for each space.

use memtrace_format::space::{Resource, SpaceId, listing_order};

use crate::observation::Observation;

/// No machine has this many, so only a damaged file reaches it.
const MAX_SPACES: usize = 256;

/// A value for each space that has been observed: devices first, then the heap and the resident set.
#[derive(Clone, Debug, Default)]
pub struct PerSpace<T>(Vec<(SpaceId, T)>);

impl<T: Default> PerSpace<T> {
    /// The space that `observation` is of, and its value. `None` if there are too many spaces.
    #[inline]
    pub fn entry(&mut self, observation: &Observation<'_>) -> Option<(&SpaceId, &mut T)> {
        self.of(observation.resource, observation.device)
    }

    /// Like [`entry`](Self::entry), by what makes a space.
    #[inline]
    pub fn of(&mut self, resource: Resource, device: Option<&str>) -> Option<(&SpaceId, &mut T)> {
        let found =
            self.0.binary_search_by_key(&(listing_order(resource), device), |(space, _)| {
                (listing_order(space.resource), space.device.as_deref())
            });
        if let Err(index) = found {
            if self.0.len() >= MAX_SPACES {
                return None;
            }
            self.0.insert(
                index,
                (SpaceId { resource, device: device.map(Into::into) }, T::default()),
            );
        }
        let (Ok(index) | Err(index)) = found;
        let (space, value) = &mut self.0[index];
        Some((space, value))
    }

    /// The value of the space that `observation` is of, if that has been observed before.
    #[inline]
    pub(crate) fn get_mut(&mut self, observation: &Observation<'_>) -> Option<&mut T> {
        let wanted = (observation.resource, observation.device);
        let is_it = |space: &SpaceId| (space.resource, space.device.as_deref()) == wanted;
        self.0.iter_mut().find(|(space, _)| is_it(space)).map(|(_, value)| value)
    }

    /// Each space with its value.
    pub fn into_vec(self) -> Vec<(SpaceId, T)> {
        self.0
    }

    /// Each space with its value.
    pub fn iter(&self) -> impl Iterator<Item = &(SpaceId, T)> {
        self.0.iter()
    }
}

impl<T> PerSpace<Option<T>> {
    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|(_, value)| value.as_ref())
    }
}
