use std::future::ready;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::{CacheLayer, Registry};

/// Panics when it has been hashed this often.
#[derive(Clone)]
struct Fuse(u32, Arc<AtomicI32>);

impl Hash for Fuse {
    fn hash<H: Hasher>(&self, _: &mut H) {
        if self.1.fetch_sub(1, Relaxed) == 0 {
            resume_unwind(Box::new("the key was told to panic"));
        }
    }
}

impl PartialEq for Fuse {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Fuse {}

#[tokio::test]
async fn answer_is_not_leaked_wherever_its_key_panics() {
    for hashes in 0..20 {
        let (answer, fuse) = (Arc::new(()), Arc::new(AtomicI32::new(i32::MAX)));
        let key = {
            let fuse = fuse.clone();
            move |(id, _): &(u32, _)| Some(Fuse(*id, fuse.clone()))
        };
        let cache = CacheLayer::new(&Registry::new().command("users"), Duration::from_secs(1), key);
        let mut service = cache.layer(service_fn(|(_, answer): (u32, Arc<()>)| ready(std::io::Result::Ok(answer))));
        // With no other call in flight, the list of calls would be searched with no hashing.
        let other = service.call((1, Arc::new(())));

        fuse.store(hashes, Relaxed);
        drop(AssertUnwindSafe(service.oneshot((2, answer.clone()))).catch_unwind().await);
        fuse.store(i32::MAX, Relaxed);
        drop((cache, other));
        assert_eq!(Arc::strong_count(&answer), 1, "after {hashes} hashes");
    }
}
