//! Checks the body of a reply, and picks out what later steps need.

use zabra_jute::{Buffer, List, Multi, OpCode, Outcome, Reader, Reply, Stat};

use crate::workload::pattern::Sequence;
use crate::workload::plan::{Expected, Instruction, Role};
use crate::workload::template::{STAMP_BYTES, Variables};

/// What is wrong with a reply.
pub(super) type Wrong = &'static str;

/// What a correct reply means for its task.
#[derive(Debug, PartialEq)]
pub(super) enum Meaning {
    Done,
    /// A multi failed with this code.
    Failed(i32),
    /// The value read was written at this time.
    Stamped(u64),
    /// The task holds the lock.
    FirstInQueue,
}

#[inline]
pub(super) fn inspect(
    instruction: &Instruction,
    opcode: OpCode,
    mut body: Reader,
    filler: &[u8],
    variables: &mut Variables,
) -> Result<Meaning, Wrong> {
    let reply = Reply::decode(opcode, &mut body).map_err(|_| "the body does not decode")?;
    verify(body.rest().is_empty(), "bytes follow the body")?;
    let expected = || instruction.expected[0];
    match reply {
        Reply::Stat(stat) if opcode == OpCode::SetData => written(stat, expected())?,
        Reply::Path(path) | Reply::PathAndStat(path, _) => named(path, expected(), variables)?,
        Reply::Data(data, stat) => {
            let stamp = read(data, stat, filler)?.first_chunk();
            if let Some(stamp) = stamp.filter(|_| instruction.role == Role::ReadStamp) {
                return Ok(Meaning::Stamped(u64::from_be_bytes(*stamp)));
            }
        }
        Reply::Names(names) if instruction.role == Role::FindTurn => return turn(names, variables),
        Reply::Names(names) | Reply::NamesAndStat(names, _) => {
            variables.newest = suffixes(names).max().unwrap_or([b'0'; 10]);
        }
        Reply::Multi(outcomes) => return multi(outcomes, &instruction.expected, filler, variables),
        _ => {}
    }
    Ok(Meaning::Done)
}

#[inline]
pub(super) fn verify(holds: bool, wrong: Wrong) -> Result<(), Wrong> {
    if holds { Ok(()) } else { Err(wrong) }
}

#[inline]
fn written(stat: Stat, expected: Expected) -> Result<(), Wrong> {
    verify(
        stat.data_length as usize == expected.value_bytes,
        "the stat has the wrong data length",
    )
}

fn named(path: Buffer, expected: Expected, variables: &mut Variables) -> Result<(), Wrong> {
    let suffix = path
        .and_then(|path| path.get(expected.path_bytes..))
        .ok_or("the path is too short")?;
    if expected.sequential {
        variables.sequence = suffix
            .try_into()
            .map_err(|_| "the path lacks a sequence number")?;
        return Ok(());
    }
    verify(suffix.is_empty(), "the path is too long")
}

#[inline]
fn read<'a>(data: Buffer<'a>, stat: Stat, filler: &[u8]) -> Result<&'a [u8], Wrong> {
    let data = data.unwrap_or_default();
    verify(
        stat.data_length as usize == data.len(),
        "the value and its stat differ in length",
    )?;
    let unstamped = data.get(STAMP_BYTES..).unwrap_or_default();
    verify(
        filler[STAMP_BYTES..].starts_with(unstamped),
        "the value was never written",
    )?;
    Ok(data)
}

fn suffixes<'a>(names: List<'a, Buffer<'a>>) -> impl Iterator<Item = Sequence> {
    names.iter().filter_map(|name| name?.last_chunk().copied())
}

fn turn<'a>(names: List<'a, Buffer<'a>>, variables: &mut Variables) -> Result<Meaning, Wrong> {
    let own = variables.sequence;
    verify(
        suffixes(names).any(|suffix| suffix == own),
        "the listing lacks the client's own node",
    )?;
    let Some(ahead) = suffixes(names).filter(|suffix| *suffix < own).max() else {
        return Ok(Meaning::FirstInQueue);
    };
    variables.newest = ahead;
    Ok(Meaning::Done)
}

fn multi<'a>(
    outcomes: Multi<'a, Outcome<'a>>,
    expected: &[Expected],
    filler: &[u8],
    variables: &mut Variables,
) -> Result<Meaning, Wrong> {
    let mut outcomes = outcomes.iter();
    for &expected in expected {
        match outcomes.next().ok_or("the multi has too few results")? {
            Outcome::Error(code) if code != 0 => return Ok(Meaning::Failed(code)),
            Outcome::Create(path) | Outcome::Create2(path, _) => named(path, expected, variables)?,
            Outcome::SetData(stat) => written(stat, expected)?,
            Outcome::GetData(data, stat) => drop(read(data, stat, filler)?),
            _ => {}
        }
    }
    verify(outcomes.next().is_none(), "the multi has too many results")?;
    Ok(Meaning::Done)
}

#[cfg(test)]
mod tests {
    use zabra_jute::Encode;

    use super::*;

    const FILLER: &[u8] = b"abcdefghijkl";

    fn judge(opcode: OpCode, role: Role, reply: Reply) -> Result<Meaning, Wrong> {
        let expected = vec![Expected {
            path_bytes: 2,
            value_bytes: 10,
            sequential: false,
        }];
        let instruction = Instruction {
            role,
            expected,
            ..Instruction::default()
        };
        let mut body = Vec::new();
        reply.encode(&mut body);
        let mut variables = Variables {
            sequence: *b"0000000005",
            ..Variables::new(0)
        };
        inspect(
            &instruction,
            opcode,
            Reader::new(&body),
            FILLER,
            &mut variables,
        )
    }

    #[test]
    fn wrong_bodies_are_told_from_right_ones() {
        let stat = |data_length| Stat {
            data_length,
            ..Stat::default()
        };
        let cases = [
            (OpCode::SetData, Reply::Stat(stat(10)), true),
            (OpCode::SetData, Reply::Stat(stat(9)), false),
            (OpCode::SetData, Reply::Empty, false),
            (OpCode::Delete, Reply::Number(0), false),
            (
                OpCode::GetData,
                Reply::Data(Some(b"abcdefghij"), stat(10)),
                true,
            ),
            (
                OpCode::GetData,
                Reply::Data(Some(b"abcdefghiX"), stat(10)),
                false,
            ),
            (
                OpCode::GetData,
                Reply::Data(Some(b"abcdefghi"), stat(10)),
                false,
            ),
            (OpCode::Create, Reply::Path(Some(b"/a")), true),
            (OpCode::Create, Reply::Path(Some(b"/ab")), false),
            (
                OpCode::Multi,
                Reply::Multi(Multi::new(&[Outcome::Check])),
                true,
            ),
            (OpCode::Multi, Reply::Multi(Multi::new(&[])), false),
            (
                OpCode::Multi,
                Reply::Multi(Multi::new(&[Outcome::Check; 2])),
                false,
            ),
        ];
        for (opcode, reply, right) in cases {
            assert_eq!(
                judge(opcode, Role::Plain, reply).is_ok(),
                right,
                "{reply:?}"
            );
        }
        let failed = Reply::Multi(Multi::new(&[Outcome::Error(-110)]));
        assert_eq!(
            judge(OpCode::Multi, Role::Plain, failed),
            Ok(Meaning::Failed(-110))
        );
    }

    #[test]
    fn only_the_lowest_sequence_number_holds_the_lock() {
        let turn = |names: &[Buffer]| {
            judge(
                OpCode::GetChildren,
                Role::FindTurn,
                Reply::Names(List::new(names)),
            )
        };
        let [ahead, own, behind] =
            [b"n0000000004", b"n0000000005", b"n0000000006"].map(|name| Some(&name[..]));
        assert_eq!(turn(&[behind, own]), Ok(Meaning::FirstInQueue));
        assert_eq!(turn(&[behind, own, ahead]), Ok(Meaning::Done));
        assert!(turn(&[behind]).is_err());
    }
}
