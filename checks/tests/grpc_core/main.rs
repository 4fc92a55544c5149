//! gRPC's C core serves a guarded client and calls guarded servers. `.ci/checks/grpc-core` runs these.

#[path = "../../../tests/integrations/grpc/declared.rs"]
mod declared;
mod peer;
#[path = "../../../tests/support/mod.rs"]
mod support;

use tonic::Code;
use tower_hystrix::Outcome;

use self::peer::c_core_calls;
use self::support::grpc_servers::{HTTP_STATUSES, impatient, proxy, replica};
use self::support::grpc_service::Order;
use self::support::wait::assert_settles;

#[tokio::test]
#[ignore = "needs grpcio: run .ci/checks/grpc-core"]
async fn round_robin_client_of_the_c_core_passes_over_a_replica_whose_circuit_is_open() {
    let ((sick, first, _), (healthy, second, _)) = (replica(), replica());
    sick.circuit().trip();
    assert_eq!(c_core_calls(&Order::OK, 6, &[first, second]).await, [Code::Ok; 6]);
    assert_settles(&healthy, &[(Outcome::Success, 6)]).await;
    assert!(sick.snapshot().lifetime[Outcome::CircuitOpen] > 0);
}

#[tokio::test]
#[ignore = "needs grpcio: run .ci/checks/grpc-core"]
async fn c_core_maps_those_http_statuses_to_the_same_codes() {
    for (status, code, _) in HTTP_STATUSES {
        assert_eq!(c_core_calls(&Order::OK, 1, &[proxy(status, "text/html", b"").0]).await, [code], "{status}");
    }
}

#[tokio::test]
#[ignore = "needs grpcio: run .ci/checks/grpc-core"]
async fn hung_method_that_tonics_own_timeout_cuts_is_a_timeout_for_a_caller_of_the_c_core() {
    let (api, address, _) = impatient();
    assert_eq!(c_core_calls(&Order::HANG, 1, &[address]).await, [Code::Cancelled]);
    assert_settles(&api, &[(Outcome::Timeout, 1)]).await;
}
