//! The six layers and the shared cache, in many orders, on a command of any protocol.

pub const LAYERS: usize = 7;

/// Every eleventh order, spread so that each layer is in each place and on each side of every other.
pub fn orders() -> impl Iterator<Item = Vec<usize>> {
    (0..5_040).step_by(11).map(|mut number: usize| {
        let mut left: Vec<_> = (0..LAYERS).collect();
        let pick = |choices| {
            let layer = left.remove(number % choices);
            number /= choices;
            layer
        };
        (1..=LAYERS).rev().map(pick).collect()
    })
}

/// Wraps a boxed service in the layers, innermost first. A macro, since the protocols' bounds have no public name.
macro_rules! stack {
    ($order:expr, $command:expr, $pool:expr, $key:expr, $fallback:expr, $service:expr) => {{
        use tower::Layer;
        use tower::util::BoxCloneSyncService as Boxed;
        use tower_hystrix as layers;
        let long = std::time::Duration::from_secs(30);
        let layered = $order.iter().fold(Boxed::new($service), |inner, layer| match layer {
            0 => Boxed::new(layers::ThreadPoolLayer::new($command, $pool).layer(inner)),
            1 => Boxed::new(layers::TimeoutLayer::new($command, long).layer(inner)),
            2 => Boxed::new(layers::SemaphoreLayer::new($command, 1).layer(inner)),
            3 => Boxed::new(layers::CircuitBreakerLayer::new($command).layer(inner)),
            4 => Boxed::new(layers::CacheLayer::new($command, long, $key).assume_public().layer(inner)),
            5 => Boxed::new(layers::FallbackLayer::new($command, $fallback).layer(inner)),
            _ => Boxed::new(layers::RequestCacheLayer::new($command, $key).layer(inner)),
        });
        layers::RequestContextLayer::new().layer(layered)
    }};
}

pub(crate) use stack;
