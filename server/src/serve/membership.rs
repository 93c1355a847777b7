//! Following changes of membership into the configuration files.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use signal_hook::consts::SIGTERM;
use zabra_config::{Config, Endpoint, store_membership};
use zabra_zab::{Member, Membership, Status, Zxid};

/// Passes each committed membership to a thread that may block. Only the latest one matters.
pub(super) struct MembershipWatch {
    version: Zxid,
    latest: Arc<Mutex<Option<Arc<Membership>>>>,
    bell: crossbeam::channel::Sender<()>,
}

impl MembershipWatch {
    /// Once the files give the server other addresses, sets `restart` and stops it.
    pub(super) fn start(
        config: Arc<Config>,
        restart: Arc<AtomicBool>,
    ) -> io::Result<MembershipWatch> {
        let (bell, rung) = crossbeam::channel::bounded(1);
        let latest = Arc::new(Mutex::new(None::<Arc<Membership>>));
        let watch = MembershipWatch {
            version: Zxid::ZERO,
            latest: latest.clone(),
            bell,
        };
        zabra_tuning::spawn_background("membership", move || {
            for membership in rung.iter().filter_map(|()| latest.lock().take()) {
                if store(&config, &as_seen_here(&config, &membership)) {
                    tracing::info!("restarting, because this server's addresses have changed");
                    restart.store(true, Ordering::Release);
                    signal_hook::low_level::raise(SIGTERM).expect("the signal is valid");
                }
            }
        })?;
        Ok(watch)
    }

    /// A server that is catching up passes through old memberships, so only a serving one counts.
    #[inline]
    pub(super) fn observe(&mut self, status: &Status) {
        if status.membership.version > self.version && status.is_serving() {
            self.version = status.membership.version;
            *self.latest.lock() = Some(status.membership.clone());
            let _ = self.bell.try_send(());
        }
    }
}

/// Each file has a wildcard for its own server at most, whichever file the membership came from.
fn as_seen_here(config: &Config, membership: &Membership) -> Membership {
    let (id, listed) = (config.engine.id, &config.engine.membership);
    let localise = |member: &Member| match listed.member(id) {
        _ if member.id != id => listed.dialable(member),
        Some(own) if own.has_wildcard_address() && listens_as(config, member) => {
            member.at_addresses_of(own)
        }
        _ => member.clone(),
    };
    Membership {
        version: membership.version,
        members: membership.members.iter().map(localise).collect(),
    }
}

/// Returns whether the files now give this server other addresses than it listens on.
fn store(config: &Config, membership: &Membership) -> bool {
    let (id, version) = (config.engine.id, membership.version);
    // Files that leave this server out would keep it from starting, and so from being added.
    let (Some(file), Some(own)) = (&config.file, membership.member(id)) else {
        tracing::info!("this server is not in membership {version}; it serves, but does not vote");
        return false;
    };
    if let Err(error) = store_membership(file, membership, own) {
        tracing::warn!(
            "cannot write membership {version} beside {}: {error}",
            file.display()
        );
        return false;
    }
    tracing::info!("membership {version} is in force");
    !listens_as(config, own)
}

/// Whether a server that started with `config` answers at the addresses of `wanted`.
fn listens_as(config: &Config, wanted: &Member) -> bool {
    let started_as = config.engine.membership.member(wanted.id);
    let mut bound: Vec<_> = started_as.into_iter().flat_map(endpoints).collect();
    bound.extend(config.clients.address.clone());
    endpoints(wanted).all(|wanted| {
        let answers =
            |it: &Endpoint| it.host == wanted.host || it.is_wildcard() || wanted.is_wildcard();
        bound.iter().any(|it| it.port == wanted.port && answers(it))
    })
}

fn endpoints(member: &Member) -> impl Iterator<Item = Endpoint> {
    let peers = member
        .quorum_addresses
        .iter()
        .chain(&member.election_addresses);
    peers
        .chain(&member.client_address)
        .filter_map(|text| text.parse().ok())
}
