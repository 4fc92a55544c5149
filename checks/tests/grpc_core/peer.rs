//! gRPC's C core, through Python's grpcio, as a server and as a client.

use std::net::SocketAddr;
use std::process::Stdio;

use prost::Message;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tonic::Code;
use tonic::transport::Channel;

use crate::support::grpc_service::Order;

/// Makes a test of each of these functions, which take a channel to the peer.
macro_rules! test_on_peer {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            #[ignore = "needs grpcio: run .ci/checks/grpc-core"]
            async fn c_core() {
                let (_process, channel) = crate::peer::serve().await;
                super::$test(channel).await;
            }
        }
    )*};
}

pub(crate) use test_on_peer;

fn python() -> Command {
    let mut python = Command::new(std::env::var_os("GRPC_PYTHON").expect("run .ci/checks/grpc-core"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/grpc_core/c_core.py")).kill_on_drop(true);
    python
}

/// The server stops when the process is dropped.
pub async fn serve() -> (Child, Channel) {
    let mut process = python().arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let channel = Channel::from_shared(format!("http://127.0.0.1:{port}")).unwrap().connect().await.unwrap();
    (process, channel)
}

/// The codes that the C core's round-robin client gets for calls to the scripted service's `Unary`.
pub async fn c_core_calls(order: &Order, count: usize, addresses: &[SocketAddr]) -> Vec<Code> {
    let hex = order.encode_to_vec().iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat();
    let mut python = python();
    python.args(["call", "/test.Scripted/Unary", &hex, &count.to_string()]);
    let output = python.args(addresses.iter().map(ToString::to_string)).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    str::from_utf8(&output.stdout).unwrap().lines().map(|code| Code::from_bytes(code.as_bytes())).collect()
}
