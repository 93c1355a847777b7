//! Replicates a counter on three servers: `cargo run -p zabra-engine --example counter`.

mod ensemble;
mod machine;

use std::error::Error;

use zabra_engine::tuning::Tuning;

fn main() -> Result<(), Box<dyn Error>> {
    let root = tempfile::tempdir()?;
    let mut servers = Vec::new();
    for seat in ensemble::seats(3)? {
        servers.push(ensemble::start(&seat, root.path(), &Tuning::default())?);
    }
    for (server, amount) in servers.iter().zip([1, 20, 300]) {
        ensemble::add(server, amount);
    }
    for (server, id) in servers.iter().zip(1..) {
        ensemble::wait_until(server, |node| node.machine().total == 321);
        println!("server {id} has counted to 321");
    }
    Ok(servers.into_iter().try_for_each(ensemble::stop)?)
}
