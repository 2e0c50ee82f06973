//! The main loop, and what it does for each event.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, ensure};
use sd_notify::NotifyState;
use shunt_runtime::allocator;
use shunt_server::meter::Meters;
use shunt_snapshot::Lock;

use super::config::LoadedConfig;
use super::events::{Event, Events};
use super::generation::{ClosedGeneration, Generation, ProcessState, StartingGeneration};
use crate::import::ImportScope;
use crate::settings::SettingsSource;
use crate::sockets::Sockets;
use crate::takeover::{Predecessor, ProcessResources, Successor};
use crate::wiring::workers::Workers;
use crate::{keys, logging};

const REOPEN_RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Checks the settings and the files that they name. It opens neither the data nor a port.
pub fn check_settings(source: &SettingsSource) -> Result<()> {
    LoadedConfig::read(source)?.check_files()
}

/// Runs a server until it is told to stop, or another process has taken over.
pub fn serve(source: SettingsSource) -> Result<()> {
    allocator::keep_little_freed_memory();
    let (mut process, mut generation) = Process::start(source)?;
    allocator::release_startup_memory();
    loop {
        generation = match process.events.wait()? {
            Event::Reload => process.reload(generation)?,
            Event::SecondGroupJoined => process.add_outbox(generation)?,
            Event::Takeover => match process.hand_over(generation)? {
                Some(still_serving) => still_serving,
                None => break,
            },
            Event::Stop => {
                process.stop(generation);
                break;
            }
        };
    }
    process.finish();
    Ok(())
}

/// What lasts from one generation to the next. A method of it returns an error only if the process cannot go on.
struct Process {
    source: SettingsSource,
    events: Events,
    state: ProcessState,
    /// Each of these threads waits for the workers of an earlier generation to finish their requests.
    draining: Vec<JoinHandle<()>>,
    lock: Lock,
}

impl Process {
    fn start(source: SettingsSource) -> Result<(Self, Generation)> {
        let events = Events::listen()?;
        let config = LoadedConfig::read(&source)?;
        logging::configure(config.settings.log_format, config.settings.log_level);
        let predecessor = Predecessor::find()?;
        let ProcessResources { ports, lock, local_key, .. } = acquire(&config, predecessor.as_ref())?;
        let mut sockets = Sockets::open(&config.settings, ports)?;
        let state = ProcessState {
            local_key,
            meters: Meters::default(),
            reload_failed: Arc::default(),
            events: events.sender(),
        };
        let process = Self { source, events, state, draining: Vec::new(), lock };

        let mut imports = ImportScope::All;
        if let Some(predecessor) = &predecessor {
            predecessor.wait_for_data();
            imports = ImportScope::FilesOnly;
        }
        let starting = StartingGeneration::start(config, &mut sockets, &process.state, imports)?;
        process.events.set_exits_at_once(false);
        if let Some(predecessor) = &predecessor {
            predecessor.wait_for_workers_to_leave();
        }

        let generation = process.open_control_port(starting)?;
        _ = writeln!(std::io::stdout(), "{}", generation.ready_line());
        _ = sd_notify::notify(&[NotifyState::Ready]);
        Ok((process, generation))
    }

    fn reload(&mut self, mut old: Generation) -> Result<Generation> {
        let (config, mut sockets) = match self.prepare_reload(&mut old) {
            Ok(Some(changed)) => changed,
            Ok(None) => {
                self.report_reload("the settings are the same");
                return Ok(old);
            }
            Err(error) => {
                self.report_failure("reload", &error);
                return Ok(old);
            }
        };
        let old = old.close_data();
        match StartingGeneration::start(config, &mut sockets, &self.state, ImportScope::FilesOnly) {
            Ok(starting) => {
                self.drain(old.workers);
                let generation = self.open_control_port(starting)?;
                self.report_reload(&generation.ready_line());
                Ok(generation)
            }
            Err(error) => {
                // This closes the ports that only the new settings wanted.
                drop(sockets);
                let generation = self.reopen(old)?;
                self.report_failure("reload", &error);
                Ok(generation)
            }
        }
    }

    /// Does all that can fail while the old generation still runs. Returns `None` if that generation can stay.
    fn prepare_reload(&self, old: &mut Generation) -> Result<Option<(LoadedConfig, Sockets)>> {
        // A rotated access log is reopened first, whatever may be wrong with the settings.
        let refreshed = old.refresh();
        let config = LoadedConfig::read(&self.source)?;
        if config.is_same_as(&old.config) {
            let reread = old.config.tls.certificates.read_files();
            refreshed?;
            reread?;
            return Ok(None);
        }
        config.check_files()?;
        config.ensure_directory_is(old.config.settings.directory())?;
        let sockets = Sockets::open(&config.settings, old.sockets.share())?;
        old.divert_clicks()?;
        Ok(Some((config, sockets)))
    }

    /// Once there are several groups, a click may belong to another one, so it must go through an outbox and the log.
    fn add_outbox(&mut self, mut old: Generation) -> Result<Generation> {
        if !old.lacks_outbox() {
            return Ok(old);
        }
        if let Err(error) = old.divert_clicks() {
            tracing::error!("the clicks of the next moment are lost: {error:#}");
        }
        self.reopen(old.close_data())
    }

    /// Returns `None` once a new process serves. If the takeover fails, it returns the generation that goes on here.
    fn hand_over(&mut self, mut old: Generation) -> Result<Option<Generation>> {
        let successor = match self.prepare_takeover(&mut old) {
            Ok(successor) => successor,
            Err(error) => {
                self.report_failure("takeover", &error);
                return Ok(Some(old));
            }
        };
        let old = old.close_data();
        match successor.give_data() {
            Ok(successor) => {
                _ = sd_notify::notify(&[NotifyState::MainPid(successor.id())]);
                self.drain(old.workers);
                successor.report_workers_left();
                tracing::info!("process {} has taken over", successor.id());
                self.events.forward_signals(successor.pid());
                Ok(None)
            }
            Err(error) => {
                let generation = self.reopen(old)?;
                self.report_failure("takeover", &error);
                Ok(Some(generation))
            }
        }
    }

    fn prepare_takeover(&self, old: &mut Generation) -> Result<Successor> {
        ensure!(std::process::id() != 1, "this is the first process of a container, which would end with it");
        let directory = old.config.settings.directory();
        let successor = Successor::start(&old.sockets.share(), &self.lock, directory, &self.state.local_key)?;
        old.divert_clicks()?;
        Ok(successor)
    }

    fn stop(&self, generation: Generation) {
        tracing::info!("draining; a second signal stops at once");
        self.events.set_exits_at_once(true);
        _ = sd_notify::notify(&[NotifyState::Stopping]);
        generation.stop();
    }

    /// Releases the data directory, and then waits for the last requests.
    fn finish(self) {
        drop(self.lock);
        for thread in self.draining {
            _ = thread.join();
        }
    }

    /// Starts a generation with the settings of the closed one. Until that works, the old workers go on serving.
    fn reopen(&mut self, closed: ClosedGeneration) -> Result<Generation> {
        let ClosedGeneration { config, mut sockets, workers } = closed;
        let starting = loop {
            match StartingGeneration::start(config.clone(), &mut sockets, &self.state, ImportScope::Nothing) {
                Ok(starting) => break starting,
                Err(error) => tracing::error!("redirects go on, but the data cannot be opened again: {error:#}"),
            }
            // No event is handled meanwhile, so a signal to stop must act by itself.
            self.events.set_exits_at_once(true);
            thread::sleep(REOPEN_RETRY_INTERVAL);
        };
        self.events.set_exits_at_once(false);
        self.drain(workers);
        self.open_control_port(starting)
    }

    /// Stops these workers from taking new requests, and lets them finish the others in the background.
    fn drain(&mut self, workers: Workers) {
        workers.server.hand_over();
        self.draining.retain(|thread| !thread.is_finished());
        // If no thread can be started, the workers are dropped right here.
        if let Ok(thread) = thread::Builder::new().name("draining".into()).spawn(|| drop(workers)) {
            self.draining.push(thread);
        }
    }

    fn open_control_port(&self, starting: StartingGeneration) -> Result<Generation> {
        let generation = starting.open_control_port()?;
        self.lock.announce(generation.sockets.control_address(), &self.state.local_key);
        Ok(generation)
    }

    fn report_reload(&self, outcome: &str) {
        self.state.reload_failed.store(false, Ordering::Relaxed);
        tracing::info!("the reload is done: {outcome}");
    }

    fn report_failure(&self, action: &str, error: &anyhow::Error) {
        self.state.reload_failed.store(true, Ordering::Relaxed);
        tracing::error!("the {action} has failed, and the old settings stay: {error:#}");
    }
}

/// Gets the lock, the sockets and the local key from the predecessor. With none, it starts with no sockets.
fn acquire(config: &LoadedConfig, predecessor: Option<&Predecessor>) -> Result<ProcessResources> {
    let Some(predecessor) = predecessor else {
        let directory = config.settings.directory().to_owned();
        let lock = Lock::acquire(&directory)?;
        return Ok(ProcessResources { ports: Vec::new(), lock, directory, local_key: keys::generate()? });
    };
    config.check_files()?;
    let inherited = predecessor.inherit()?;
    config.ensure_directory_is(&inherited.directory)?;
    Ok(inherited)
}
