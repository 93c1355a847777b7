//! The table of connections.

use crate::ConnectionId;
use crate::connection::Connection;

/// The open connections, in dense slots.
pub(crate) struct Connections {
    slots: Vec<Option<Box<Connection>>>,
    shards: u32,
}

impl Connections {
    pub(crate) fn new(shards: u16) -> Connections {
        Connections {
            slots: Vec::new(),
            shards: shards.into(),
        }
    }

    #[inline]
    pub(crate) fn slot_of(&self, id: ConnectionId) -> u32 {
        id.index * self.shards + u32::from(id.shard)
    }

    #[inline]
    pub(crate) fn at(&mut self, slot: u32) -> Option<&mut Connection> {
        self.slots.get_mut(slot as usize)?.as_deref_mut()
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.at(self.slot_of(id))
            .filter(|connection| connection.id == id)
    }

    pub(crate) fn peek(&self, slot: u32) -> Option<&Connection> {
        self.slots.get(slot as usize)?.as_deref()
    }

    pub(crate) fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.peek(self.slot_of(id))
            .filter(|connection| connection.id == id)
    }

    /// Takes a connection out, for good or until it is [put](Self::put) back.
    #[inline]
    pub(crate) fn take(&mut self, id: ConnectionId) -> Option<Box<Connection>> {
        let slot = self.slot_of(id) as usize;
        self.slots
            .get_mut(slot)?
            .take_if(|connection| connection.id == id)
    }

    #[inline]
    pub(crate) fn put(&mut self, connection: Box<Connection>) {
        let slot = connection.slot as usize;
        if self.slots.len() <= slot {
            self.slots.resize_with(slot + 1, || None);
        }
        assert!(
            self.slots[slot].replace(connection).is_none(),
            "slot {slot} is in use"
        );
    }

    /// Every slot in use is below this.
    pub(crate) fn slot_limit(&self) -> u32 {
        self.slots.len() as u32
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Connection> {
        self.slots.iter().filter_map(Option::as_deref)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.slots.iter_mut().filter_map(Option::as_deref_mut)
    }
}
