// SPDX-License-Identifier: GPL-2.0

//! Samples whatever a set of CPUs runs.
//!
//! A CPU that goes offline loses its CPU-bound events for good, so counters are made and released
//! in hotplug callbacks. Starting and stopping are just the first and the last of those.

use super::Post;
use crate::{
    abi::PMI_WARN_NO_COUNTER,
    sys::{
        hotplug::{Hotplug, Listener, Listening},
        perf::Scope,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

struct State {
    posts: KVec<Post>,
    /// The last failure to make a counter.
    outcome: Result,
}

/// The ports of a stream, where hotplug can reach them.
#[pin_data]
pub(crate) struct Ports {
    /// Taken inside the hotplug lock, so nothing under it may take that.
    #[pin]
    state: Mutex<State>,
}

impl Listener for Ports {
    fn online(&self, cpu: u32) {
        let State { posts, outcome } = &mut *self.state.lock();
        let post = posts.iter_mut().find(|post| post.port.lane.cpu == cpu);
        let Some(Post {
            port,
            fit: Some((pmu, cost)),
        }) = post
        else {
            return;
        };
        port.begin(*pmu, *cost);
        if let Err(error) = port.attach(Scope::Cpu) {
            port.lane.warn(PMI_WARN_NO_COUNTER);
            *outcome = Err(error);
        }
    }

    fn offline(&self, cpu: u32) {
        let posts = &mut self.state.lock().posts;
        if let Some(Post { port, .. }) = posts.iter_mut().find(|post| post.port.lane.cpu == cpu) {
            // Only now is a counter's failure still there to see.
            if port.counters().any(|counter| counter.family().failed) {
                port.lane.warn(PMI_WARN_NO_COUNTER);
            }
            port.end();
        }
    }
}

pub(super) struct Cpus {
    listening: Option<Listening<Ports>>,
    ports: Arc<Ports>,
    hotplug: Arc<Hotplug<Ports>>,
}

impl Cpus {
    pub(super) fn new(posts: KVec<Post>, hotplug: Arc<Hotplug<Ports>>) -> Result<Self> {
        let state = State {
            posts,
            outcome: Ok(()),
        };
        let ports = Arc::pin_init(pin_init!(Ports { state <- new_mutex!(state) }), GFP_KERNEL)?;
        Ok(Self {
            listening: None,
            ports,
            hotplug,
        })
    }

    pub(super) fn start(&mut self) -> Result {
        self.ports.state.lock().outcome = Ok(());
        self.listening = Some(self.hotplug.listen(self.ports.clone())?);
        self.ports.state.lock().outcome
    }

    pub(super) fn stop(&mut self) {
        self.listening = None;
    }

    pub(super) fn with_posts(&self, work: impl FnOnce(&mut [Post])) {
        work(&mut self.ports.state.lock().posts);
    }
}
