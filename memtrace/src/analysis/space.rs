//! The places where a process keeps memory.

use serde::{Deserialize, Serialize};

use super::observation::Observation;
use crate::model::resource::Resource;

/// No machine has this many, so only a damaged file reaches it.
const MAX_SPACES: usize = 256;

/// One thing that has a level: the heap, the resident set, or a resource on one device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Space {
    /// Which memory.
    pub resource: Resource,
    /// Which device, unless it is the host's memory.
    pub device: Option<String>,
}

/// Where a resource comes in a list: devices first, since they run out first.
#[inline]
pub(super) fn listing_order(resource: Resource) -> u8 {
    match resource {
        Resource::Vram => 0,
        Resource::WholeCard => 1,
        Resource::Heap => 2,
        Resource::Rss => 3,
    }
}

/// A value for each space that has been observed: devices first, then the heap and the resident set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PerSpace<T>(Vec<(Space, T)>);

impl<T: Default> PerSpace<T> {
    /// The space that `observation` is of, and its value. `None` if there are too many spaces.
    #[inline]
    pub fn entry(&mut self, observation: &Observation<'_>) -> Option<(&Space, &mut T)> {
        self.of(observation.resource, observation.device)
    }

    /// Like [`entry`](Self::entry), by what makes a space.
    #[inline]
    pub fn of(&mut self, resource: Resource, device: Option<&str>) -> Option<(&Space, &mut T)> {
        let found =
            self.0.binary_search_by_key(&(listing_order(resource), device), |(space, _)| {
                (listing_order(space.resource), space.device.as_deref())
            });
        if let Err(index) = found {
            if self.0.len() >= MAX_SPACES {
                return None;
            }
            self.0
                .insert(index, (Space { resource, device: device.map(Into::into) }, T::default()));
        }
        let (Ok(index) | Err(index)) = found;
        let (space, value) = &mut self.0[index];
        Some((space, value))
    }

    /// The value of the space that `observation` is of, if that has been observed before.
    #[inline]
    pub(super) fn get_mut(&mut self, observation: &Observation<'_>) -> Option<&mut T> {
        let wanted = (observation.resource, observation.device);
        let is_it = |space: &Space| (space.resource, space.device.as_deref()) == wanted;
        self.0.iter_mut().find(|(space, _)| is_it(space)).map(|(_, value)| value)
    }

    /// Each space with its value.
    pub fn into_vec(self) -> Vec<(Space, T)> {
        self.0
    }

    pub(super) fn is_sound(&self) -> bool {
        let spaces = self.0.iter().map(|(space, _)| (listing_order(space.resource), &space.device));
        self.0.len() <= MAX_SPACES && spaces.is_sorted_by(|a, b| a < b)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(Space, T)> {
        self.0.iter()
    }
}

impl<T> PerSpace<Option<T>> {
    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|(_, value)| value.as_ref())
    }
}
