//! The links on the election port, and the latest word from each peer.

use std::collections::BTreeMap;

use super::notification::Notification;
use crate::{LinkCommand, LinkId, Member, ServerId};

type Commands = Vec<LinkCommand<Notification>>;

/// A peer and this server may dial each other at once; anything more is a leftover.
const LINKS_PER_PEER: usize = 2;

struct Link {
    id: LinkId,
    silent_ticks: u32,
}

#[derive(Default)]
struct Peer {
    links: Vec<Link>,
    dialling: Option<LinkId>,
    /// A dial has failed or a link has ended since the last tick, so the next dial waits.
    resting: bool,
    /// It could not be reached, or was lost as a leader, and has said nothing since.
    down: bool,
    latest: Option<Notification>,
    /// It has yet to be sent this server's current notification.
    owed: bool,
}

#[derive(Default)]
pub(super) struct Peers {
    peers: BTreeMap<ServerId, Peer>,
    dials: u64,
}

impl Peers {
    pub(super) fn latest(&self) -> impl Iterator<Item = (ServerId, &Notification)> {
        self.peers
            .iter()
            .filter_map(|(id, peer)| Some((*id, peer.latest.as_ref()?)))
    }

    pub(super) fn is_down(&self, id: ServerId) -> bool {
        self.peers.get(&id).is_some_and(|peer| peer.down)
    }

    /// Takes a peer to be down until it says otherwise.
    pub(super) fn suspect(&mut self, id: ServerId) {
        let peer = self.peers.entry(id).or_default();
        (peer.latest, peer.down) = (None, true);
    }

    pub(super) fn on_opened(&mut self, link: LinkId, id: ServerId, commands: &mut Commands) {
        let peer = self.peers.entry(id).or_default();
        peer.dialling.take_if(|dialling| *dialling == link);
        if peer.links.len() == LINKS_PER_PEER {
            commands.push(LinkCommand::Close(peer.links.remove(0).id));
        }
        peer.links.push(Link {
            id: link,
            silent_ticks: 0,
        });
        (peer.owed, peer.down) = (true, false);
    }

    pub(super) fn on_received(&mut self, link: LinkId, notification: Notification) {
        for peer in self.peers.values_mut() {
            let Some(link) = peer.links.iter_mut().find(|it| it.id == link) else {
                continue;
            };
            link.silent_ticks = 0;
            let known = peer
                .latest
                .as_ref()
                .filter(|known| known.boot == notification.boot);
            if known.is_none_or(|known| known.sequence < notification.sequence) {
                // A peer that starts to look has dropped what it knew of its leader.
                peer.owed |=
                    known.is_none_or(|known| known.profile.attempt != notification.profile.attempt);
                (peer.latest, peer.down) = (Some(notification), false);
            }
            return;
        }
    }

    pub(super) fn on_closed(&mut self, link: LinkId) {
        for peer in self.peers.values_mut() {
            let open = peer.links.len();
            peer.links.retain(|it| it.id != link);
            let was_dialling = peer
                .dialling
                .take_if(|dialling| *dialling == link)
                .is_some();
            if (was_dialling || peer.links.len() < open) && peer.links.is_empty() {
                (peer.latest, peer.down, peer.resting) = (None, true, true);
            }
        }
    }

    /// Closes links that have been silent for more than `limit` ticks.
    pub(super) fn tick(&mut self, limit: u32, commands: &mut Commands) {
        let mut silent = Vec::new();
        for link in self.peers.values_mut().flat_map(|peer| &mut peer.links) {
            link.silent_ticks += 1;
            if link.silent_ticks > limit {
                silent.push(link.id);
            }
        }
        for link in silent {
            commands.push(LinkCommand::Close(link));
            self.on_closed(link);
        }
        self.peers
            .values_mut()
            .for_each(|peer| peer.resting = false);
    }

    /// Forgets servers that have no link and for which `is_wanted` does not hold.
    pub(super) fn forget_strangers(&mut self, is_wanted: impl Fn(ServerId) -> bool) {
        self.peers
            .retain(|id, peer| is_wanted(*id) || !peer.links.is_empty() || peer.dialling.is_some());
    }

    pub(super) fn needs_dial(&self, id: ServerId) -> bool {
        (self.peers.get(&id))
            .is_none_or(|it| it.links.is_empty() && it.dialling.is_none() && !it.resting)
    }

    pub(super) fn dial(&mut self, member: Member, commands: &mut Commands) {
        if self.needs_dial(member.id) {
            self.dials += 1;
            let link = LinkId::Dialled(self.dials);
            self.peers.entry(member.id).or_default().dialling = Some(link);
            let addresses = member.election_addresses;
            commands.push(LinkCommand::Connect {
                link,
                peer: member.id,
                addresses,
            });
        }
    }

    /// Sends `notification` to every peer, or only to those that are owed it.
    pub(super) fn send(
        &mut self,
        notification: &Notification,
        to_all: bool,
        commands: &mut Commands,
    ) {
        for peer in self.peers.values_mut() {
            if std::mem::take(&mut peer.owed) || to_all {
                commands.extend(
                    peer.links
                        .iter()
                        .map(|link| LinkCommand::Send(link.id, notification.clone())),
                );
            }
        }
    }
}
