//! What goes into a node, and what comes out.

use zabra_types::{LogOp, Ticket};

use crate::{
    Elected, Job, JobResult, LinkCommand, LinkEvent, Message, ServerId, Stance, StateMachine, Zxid,
};

/// An event for [`Node::handle`](crate::Node::handle).
pub enum Input<M: StateMachine> {
    /// From a link on the quorum port.
    Link(LinkEvent<Message>),
    /// From the election.
    Elected(Elected),
    /// Storage has completed every operation up to this one.
    Logged(Ticket),
    /// A job has finished.
    Job(JobResult<M>),
    /// From an operator.
    Control(Control),
}

/// An operator's command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Leave the ensemble, as soon as every submitted request has been applied here.
    Leave,
    /// Make this voter the leader, or else the one that is furthest on. Only a leader can.
    TransferLeadership(Option<ServerId>),
    /// Let a blank server vote without hearing every voter. Writes that only the missing voters
    /// hold may be lost.
    OverrideBlankWait,
    /// Take a snapshot now.
    Snapshot,
}

/// What a node wants done. The shell drains each list in order.
pub struct Outputs<M: StateMachine> {
    /// For the links on the quorum port.
    pub links: Vec<LinkCommand<Message>>,
    /// For [`Election::handle_stance`](crate::Election::handle_stance).
    pub election: Vec<Stance>,
    /// For storage.
    pub log: Vec<(Ticket, LogOp)>,
    /// For background threads.
    pub jobs: Vec<Job<M>>,
}

impl<M: StateMachine> Default for Outputs<M> {
    fn default() -> Self {
        Outputs {
            links: Vec::new(),
            election: Vec::new(),
            log: Vec::new(),
            jobs: Vec::new(),
        }
    }
}

/// Why a server must stop.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// Its stored data is damaged, and there is no other voter to fetch it from.
    #[error("{0}")]
    Damaged(String),
    /// Storage refused a snapshot or a purge.
    #[error("{0}")]
    Storage(String),
    /// Its state is not that of the majority.
    #[error(
        "this server's state at {0} differs from a quorum's; \
         move its data aside and start it again to refill it"
    )]
    Diverged(Zxid),
}
