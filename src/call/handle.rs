//! A layer's handle on its call, for the length of one `call` or poll.

use std::cell::OnceCell;
use std::fmt;

use super::ending;
use super::frame::{self, HIDDEN};
use crate::command::Handle;
use crate::command::circuit::CallId;
use crate::context::deadline;
use crate::outcome::Action;
use crate::protocol::{Caller, Receive, Rules};
use crate::runtime::clock::Tick;
use crate::settings::Setting;

/// While this lives, the command's frame is on top whenever the layer's own code runs.
pub struct Call<'a> {
    /// A poll has none, and fetches the frame's if it turns out to need one.
    given: Option<&'a Handle>,
    fetched: OnceCell<Handle>,
    started: Tick,
    is_owner: bool,
}

#[inline(never)]
pub(super) fn fetch_command() -> Handle {
    frame::top(frame::Frame::command).expect("the frame of a call has its command")
}

#[allow(clippy::unused_self, reason = "a call at hand shows that its frame is on top")]
impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(given: Option<&'a Handle>, started: Tick, is_owner: bool) -> Self {
        Self { given, fetched: OnceCell::new(), started, is_owner }
    }

    /// Has the owner look at the request.
    #[inline]
    pub(super) fn receive<P: Receive<Request>, Request>(&self, request: &mut Request) {
        if !self.is_owner {
            return;
        }
        let Caller { patience, upload } = P::receive(request);
        if patience.is_some() || upload.is_some() {
            let remote_deadline = patience.map(|patience| self.started + patience);
            let mut rare = Box::new(ending::Rare { remote_deadline, upload, held: None, shown: None });
            rare.show_remote_deadline();
            frame::top(|frame| frame.rare.set(Some(rare)));
        }
        self.send_deadline::<P, _>(request);
    }

    #[inline]
    pub(crate) fn command(&self) -> &Handle {
        self.given.unwrap_or_else(|| self.fetched.get_or_init(fetch_command))
    }

    #[inline]
    pub(crate) fn id(&self) -> CallId {
        frame::top(|frame| frame.call.get())
    }

    /// When this layer was called.
    #[inline]
    pub(crate) fn started(&self) -> Tick {
        self.started
    }

    /// Whether no layer of this command is outside this one.
    #[inline]
    pub(crate) fn is_owner(&self) -> bool {
        self.is_owner
    }

    /// Tells the service, where the protocol can, how long the enclosing deadline leaves it.
    #[inline]
    pub(crate) fn send_deadline<P: Receive<Request>, Request>(&self, request: &mut Request) {
        P::send_deadline(request, || {
            let deadline = deadline::current().filter(|_| self.command().is(Setting::DeadlineSend))?;
            Some(deadline.at.since(Tick::now()))
        });
    }

    /// Counts something that the layer did.
    #[inline]
    pub(crate) fn act(&self, action: Action) {
        ending::act(self.command(), self.id(), Tick::now(), action);
    }

    /// Runs code whose own use of this command is a call of its own.
    #[inline]
    pub(crate) fn apart<R>(&mut self, run: impl FnOnce() -> R) -> R {
        struct Unhide(usize);
        impl Drop for Unhide {
            fn drop(&mut self) {
                frame::top(|frame| frame.key.set(self.0));
            }
        }
        let _unhide = Unhide(frame::top(|frame| frame.key.replace(HIDDEN)));
        run()
    }

    /// Takes the permit that a semaphore further out holds for this call, if it has one to spare.
    #[inline]
    pub(crate) fn borrow_permit(&mut self) -> bool {
        frame::top(|frame| frame.spare_permit.take())
    }

    #[inline]
    pub(crate) fn return_permit(&mut self) {
        frame::top(|frame| frame.spare_permit.set(true));
    }

    /// Runs what is inside a semaphore. `spare` says whether its permit is free to borrow, before and after.
    #[inline(always)]
    pub(crate) fn lend_permit<R>(&mut self, spare: &mut bool, run: impl FnOnce(&mut Self) -> R) -> R {
        struct Recall<'a>(&'a mut bool);
        impl Drop for Recall<'_> {
            #[inline]
            fn drop(&mut self) {
                *self.0 = frame::top(|frame| frame.spare_permit.replace(*self.0));
            }
        }
        *spare = frame::top(|frame| frame.spare_permit.replace(*spare));
        let _recall = Recall(spare);
        run(self)
    }
}

impl AsRef<Rules> for Call<'_> {
    #[inline]
    fn as_ref(&self) -> &Rules {
        &self.command().rules
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("id", &self.id()).finish_non_exhaustive()
    }
}
