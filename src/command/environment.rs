use crate::layers::thread_pool::pool::Directory;
use crate::metrics::Hub;
use crate::runtime::sync::Mutex;
use crate::settings::Stack;

/// What the commands of one registry share. It holds no command, so there is no cycle.
#[derive(Default)]
pub(crate) struct Environment {
    pub(crate) hub: Hub,
    /// Held while anything is created or retuned, so that nothing misses an update. Taken first.
    pub(crate) settings: Mutex<Stack>,
    pub(crate) pools: Directory,
}
