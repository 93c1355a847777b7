//! `zabra-bench calibrate`: how fast one generator thread goes when the server costs nothing.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::Result;
use zabra_jute::{
    ConnectResponse, Encode, OpCode, Reader, Reply, RequestHeader, Stat, split_frame, write_frame,
};

use crate::load::{self, Pace};
use crate::report::Report;
use crate::target::Target;
use crate::units::{self, OPS_PER_SECOND};
use crate::workload::plan::Plan;
use crate::workload::{Overrides, Workload};
use crate::{arguments, interrupt, scratch};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(clap::Args, Debug)]
pub(crate) struct Options {
    /// How long to measure
    #[arg(long, short, default_value = "2", value_parser = arguments::seconds)]
    seconds: Duration,
}

/// Runs the `set` workload over loopback against threads that answer at once.
pub(crate) fn execute(options: &Options) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let target = Target {
        tls: None,
        servers: vec![listener.local_addr()?],
        chroot: String::new(),
        processes: Vec::new(),
    };
    let workload = Workload::load("set", &Overrides::default())?;
    let plan = Plan::new(&workload, &scratch::new_root(&target))?;
    let stat = Stat {
        data_length: plan.value_bytes as i32,
        ..Stat::default()
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || respond(stream, stat));
        }
    });
    let pace = Pace {
        warm_up: options.seconds / 10,
        length: options.seconds,
        threads: 1,
    };
    let (recorder, _) = load::generate(&plan, &target, pace)?;
    interrupt::check()?;
    let report = Report::new(&workload, &plan, recorder, None);
    report.verify()?;
    println!(
        "one thread sent and checked {} requests, using {:.0}% of a core: {} of CPU each",
        units::figure(OPS_PER_SECOND, report.total.ops_per_second),
        report.generator.cpu_share * 100.0,
        units::duration(report.generator.cpu_us_per_op),
    );
    Ok(())
}

fn respond(mut stream: TcpStream, stat: Stat) -> Result<()> {
    stream.set_nodelay(true)?;
    let (mut input, mut filled, mut output) = (vec![0; BUFFER_BYTES], 0, Vec::new());
    let mut greeted = false;
    loop {
        filled += match stream.read(&mut input[filled..]) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            bytes => bytes?,
        };
        let mut rest = &input[..filled];
        while let Some((frame, after)) = split_frame(rest, BUFFER_BYTES)? {
            rest = after;
            if std::mem::replace(&mut greeted, true) {
                let header: RequestHeader = Reader::new(frame).read()?;
                let reply = if header.opcode == OpCode::SetData.code() {
                    Reply::Stat(stat)
                } else {
                    Reply::Empty
                };
                reply.write_frame(header.xid, 0, &mut output);
            } else {
                let session = ConnectResponse {
                    timeout_ms: 30_000,
                    session_id: 1,
                    ..ConnectResponse::default()
                };
                write_frame(&mut output, |out| session.encode(out));
            }
        }
        let unread = filled - rest.len()..filled;
        filled = unread.len();
        input.copy_within(unread, 0);
        stream.write_all(&output)?;
        output.clear();
    }
}
