use crate::layers::thread_pool::pool::Directory;
use crate::metrics::EventBus;
use crate::runtime::sync::Mutex;
use crate::settings::Stack;

/// The state that all commands of a registry share. It holds no commands, so there is no reference cycle.
#[derive(Default)]
pub(crate) struct Environment {
    pub(crate) event_bus: EventBus,
    /// Locked while anything is created or retuned, so that nothing misses an update. Take it before any other lock.
    pub(crate) settings: Mutex<Stack>,
    pub(crate) pools: Directory,
}
