//! Judges a window's history.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

use super::history::{Action, Call, Contents, History, Outcome};

const SEARCH_LIMIT: Duration = Duration::from_secs(60);

/// Fails with the first promise that the history breaks.
pub(super) fn check(history: &History) -> Result<()> {
    check_receipts(history)?;
    let applied: HashSet<u64> = history.receipts.iter().flatten().copied().collect();
    check_session_order(&history.calls)?;
    check_values(&history.calls, &applied)?;
    check_linearizable(&history.calls, &applied)
}

/// No acknowledged write is lost, no refused one is kept, and none is applied twice.
pub(super) fn check_receipts(history: &History) -> Result<()> {
    for (server, receipts) in (1..).zip(&history.receipts) {
        let mut held = HashSet::new();
        for value in receipts {
            ensure!(
                held.insert(value),
                "server {server} applied write {value} twice"
            );
        }
        for call in &history.calls {
            if let Action::Write { value, outcome, .. } = call.action {
                match (outcome, held.contains(&value)) {
                    (Outcome::Applied(_), false) => {
                        bail!("server {server} lost an acknowledged write: {call:?}")
                    }
                    (Outcome::BadVersion, true) => {
                        bail!("server {server} holds a refused write: {call:?}")
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(())
}

/// Once a session has seen a write, it sees all earlier ones, to any register, on any server.
fn check_session_order(calls: &[Call]) -> Result<()> {
    let observations = || calls.iter().filter(|call| call.observed().is_some());
    let writes: BTreeSet<_> = observations()
        .map(|call| (call.register, call.mzxid))
        .collect();
    let mut horizons = HashMap::new();
    for call in observations() {
        let horizon = horizons.entry(call.session).or_insert(0);
        *horizon = call.mzxid.max(*horizon);
        let newest = writes.range(..=(call.register, *horizon)).next_back();
        let in_order = newest == Some(&(call.register, call.mzxid));
        ensure!(
            in_order,
            "a session went back in time from zxid {horizon}: {call:?}"
        );
    }
    Ok(())
}

/// Even a stale read shows a write that lasted, and all agree on each version's value.
fn check_values(calls: &[Call], applied: &HashSet<u64>) -> Result<()> {
    let mut values = HashMap::new();
    for (call, contents) in calls
        .iter()
        .filter_map(|call| Some((call, call.observed()?)))
    {
        let lasted = contents == Contents::default() || applied.contains(&contents.value);
        ensure!(
            lasted,
            "a read showed a write that no server holds: {call:?}"
        );
        let value = *values
            .entry((call.register, contents.version))
            .or_insert(contents.value);
        ensure!(
            value == contents.value,
            "one version had two values, {value} and that of {call:?}"
        );
    }
    Ok(())
}

#[derive(Clone, Debug)]
struct Register;

impl Model for Register {
    type State = Contents;
    type Op = Action;
    type Metadata = ();

    fn init() -> Contents {
        Contents::default()
    }

    fn step(state: &Contents, action: &Action) -> (bool, Contents) {
        match *action {
            Action::Read { contents, .. } => (contents == *state, *state),
            Action::Write {
                value,
                if_version,
                outcome,
            } => {
                let permitted = if_version.is_none_or(|version| version == state.version);
                let written = Contents {
                    version: state.version + 1,
                    value,
                };
                match outcome {
                    Outcome::Applied(version) => (permitted && version == written.version, written),
                    Outcome::Unknown => (permitted, written),
                    Outcome::BadVersion => (!permitted, *state),
                }
            }
        }
    }
}

/// Writes and synced reads are linearizable.
///
/// The receipts tell which unanswered writes took effect. Leaving out the others keeps the
/// search small, and those that stay may take effect at any time after their start.
fn check_linearizable(calls: &[Call], applied: &HashSet<u64>) -> Result<()> {
    let mut registers: HashMap<usize, Vec<Operation<Register>>> = HashMap::new();
    for call in calls {
        let return_time = match call.action {
            Action::Read { synced: false, .. } => continue,
            Action::Write {
                outcome: Outcome::Unknown,
                value,
                ..
            } if !applied.contains(&value) => continue,
            Action::Write {
                outcome: Outcome::Unknown,
                ..
            } => i64::MAX,
            _ => call.ended_ns,
        };
        let operation = Operation {
            client_id: None,
            call_time: call.started_ns,
            return_time,
            op: call.action,
            metadata: None,
        };
        registers.entry(call.register).or_default().push(operation);
    }
    for (register, operations) in registers {
        match check_operations_timeout(&operations, SEARCH_LIMIT) {
            CheckResult::Ok => {}
            CheckResult::Illegal => bail!("register {register} is not linearizable"),
            CheckResult::Unknown => {
                bail!("register {register} could not be checked in {SEARCH_LIMIT:?}")
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Outcome::{Applied, BadVersion, Unknown};
    use super::*;

    fn write(value: u64, if_version: Option<i32>, outcome: Outcome) -> Action {
        Action::Write {
            value,
            if_version,
            outcome,
        }
    }

    fn read(synced: bool, version: i32, value: u64) -> Action {
        Action::Read {
            synced,
            contents: Contents { version, value },
        }
    }

    /// A history of calls, each by its session, that follow one another in time.
    fn history(actions: &[(i64, Action)], receipts: &[u64]) -> History {
        let call = |(time, &(session, action)): (i64, _)| Call {
            session,
            server: 1,
            register: 0,
            action,
            mzxid: match action {
                Action::Write {
                    outcome: Applied(version),
                    ..
                } => version.into(),
                Action::Read { contents, .. } => contents.version.into(),
                Action::Write { .. } => 0,
            },
            started_ns: 10 * time,
            ended_ns: 10 * time + 5,
        };
        History {
            calls: (0..).zip(actions).map(call).collect(),
            receipts: vec![receipts.to_vec()],
        }
    }

    #[test]
    fn what_zookeeper_allows_passes() {
        let first = (1, write(7, None, Applied(1)));
        let stale_plain_read = history(&[first, (2, read(false, 0, 0))], &[7]);
        let late_write = [
            (1, write(7, None, Unknown)),
            (2, read(true, 0, 0)),
            (2, read(true, 1, 7)),
        ];
        let dropped_write = history(&[(2, write(8, None, Unknown)), first], &[7]);
        let refusal = history(&[first, (2, write(8, Some(0), BadVersion))], &[7]);
        let mut overlap = history(&[first, (2, read(true, 0, 0))], &[7]);
        overlap.calls[0].ended_ns = 100;
        for history in [
            stale_plain_read,
            history(&late_write, &[7]),
            dropped_write,
            refusal,
            overlap,
        ] {
            check(&history).unwrap();
        }
    }

    #[test]
    fn each_known_bad_history_is_caught() {
        let first = (1, write(7, None, Applied(1)));
        let mut misses_earlier_write = history(
            &[
                first,
                (2, write(8, None, Applied(1))),
                (2, read(false, 0, 0)),
            ],
            &[7, 8],
        );
        (
            misses_earlier_write.calls[1].register,
            misses_earlier_write.calls[1].mzxid,
        ) = (1, 2);
        let cases = [
            (history(&[first], &[]), "lost an acknowledged write"),
            (history(&[first], &[7, 7]), "twice"),
            (
                history(&[first, (2, write(8, Some(0), BadVersion))], &[7, 8]),
                "holds a refused write",
            ),
            (
                history(&[first, (1, read(false, 0, 0))], &[7]),
                "went back in time",
            ),
            (misses_earlier_write, "went back in time"),
            (
                history(&[(1, write(7, None, Unknown)), (2, read(false, 1, 7))], &[]),
                "no server holds",
            ),
            (
                history(&[first, (2, write(8, None, Applied(1)))], &[7, 8]),
                "two values",
            ),
            (
                history(&[first, (2, read(true, 0, 0))], &[7]),
                "not linearizable",
            ),
            (
                history(&[(2, write(8, None, Applied(2))), first], &[7, 8]),
                "not linearizable",
            ),
            (
                history(&[first, (2, write(8, Some(0), Applied(2)))], &[7, 8]),
                "not linearizable",
            ),
            (
                history(&[first, (2, write(8, Some(1), BadVersion))], &[7]),
                "not linearizable",
            ),
            (
                history(&[(2, read(true, 1, 7)), (1, write(7, None, Unknown))], &[7]),
                "not linearizable",
            ),
        ];
        for (history, expected) in cases {
            let complaint = check(&history).expect_err(expected).to_string();
            assert!(complaint.contains(expected), "{complaint}");
        }
    }
}
