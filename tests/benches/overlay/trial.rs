//! Rounds of publishing through one system. Every round checks that exactly the right alerts arrived.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{
    process::{Process, Usage, loopback_bytes},
    role::{Arrival, Order},
    system::{Running, System},
    workload::Workload,
};

/// Longer than a node puts off indexing text.
const SETTLING: Duration = Duration::from_secs(3);
/// After that, a round is over when its processes have used less than a fifth of a core for this long.
const QUIET: Duration = Duration::from_secs(1);

/// What some rounds took.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) documents: u64,
    /// Documents a second in each round, from the first publication to the last receipt and delivery.
    pub(crate) rates: Vec<f64>,
    /// How many cores were busy meanwhile.
    pub(crate) cores: Vec<f64>,
    /// These include the work that is put off until after delivery, such as indexing.
    pub(crate) cpu: Duration,
    pub(crate) text_cpu: Duration,
    pub(crate) bytes: u64,
    pub(crate) latencies_us: Vec<f64>,
}

pub(crate) struct Trial {
    pub(crate) system: System,
    pub(crate) totals: Totals,
    running: Running,
    workload: Workload,
    published: u64,
}

impl Trial {
    /// Starts a system, and warms it up with some alerts.
    pub(crate) fn start(system: System, workload: Workload, count: u64) -> Result<Self> {
        let running = system.start(workload)?;
        let mut trial = Self { system, totals: Totals::default(), running, workload, published: 0 };
        trial.flood(count)?;
        Ok(Self { totals: Totals::default(), ..trial })
    }

    /// Publishes as fast as the system takes it.
    pub(crate) fn flood(&mut self, count: u64) -> Result<()> {
        let serials = self.prepare(count)?;
        let before = self.usage()?;
        let bytes = loopback_bytes()?;
        let began = Instant::now();
        let (_, arrivals) = self.publish(&Order::Publish)?;
        self.totals.rates.push(count as f64 / began.elapsed().as_secs_f64());
        self.totals.cores.push((self.usage()?.cpu - before.cpu).div_duration_f64(began.elapsed()));
        let after = self.usage_once_quiet()?;
        self.totals.cpu += after.cpu - before.cpu;
        if matches!(self.system, System::Library | System::Http) {
            self.totals.text_cpu += after.text_since(&before);
        }
        self.totals.bytes += loopback_bytes()? - bytes;
        self.totals.documents += count;
        self.check(serials, arrivals).map(drop)
    }

    /// Publishes one at a time, and notes how long each takes to arrive.
    pub(crate) fn trickle(&mut self, count: u64) -> Result<()> {
        let serials = self.prepare(count)?;
        let (sent_us, arrivals) = self.publish(&Order::PublishOneByOne)?;
        let arrivals = self.check(serials, arrivals)?;
        let latency = |(arrival, sent_us): (Arrival, u64)| arrival.time_us as f64 - sent_us as f64;
        self.totals.latencies_us.extend(arrivals.into_iter().zip(sent_us).map(latency));
        Ok(())
    }

    fn prepare(&mut self, count: u64) -> Result<Range<u64>> {
        let serials = self.published..self.published + count;
        self.published = serials.end;
        self.running.publisher.tell(&Order::Prepare(serials.clone()))?;
        let mut due = vec![0; self.workload.subscribers];
        serials.clone().for_each(|serial| due[self.workload.zone(serial) % self.workload.subscribers] += 1);
        self.running.subscribers.iter_mut().zip(due).try_for_each(|(process, due)| process.tell(&due))?;
        self.running.publisher.answer::<Vec<u64>>()?;
        Ok(serials)
    }

    fn publish(&mut self, order: &Order) -> Result<(Vec<u64>, Vec<Vec<Arrival>>)> {
        self.running.publisher.tell(order)?;
        let sent_us = self.running.publisher.answer()?;
        Ok((sent_us, self.running.subscribers.iter().map(Process::answer).collect::<Result<_>>()?))
    }

    /// Returns the arrivals in order of publication.
    fn check(&self, serials: Range<u64>, arrivals: Vec<Vec<Arrival>>) -> Result<Vec<Arrival>> {
        let mut arrivals: Vec<_> = arrivals.into_iter().flatten().collect();
        arrivals.sort_by_key(|arrival| arrival.serial);
        let due = serials.map(|serial| (serial, self.workload.zone(serial)));
        let is_exact = arrivals.iter().map(|arrival| (arrival.serial, arrival.subscription)).eq(due);
        ensure!(is_exact, "{} lost, repeated or misdirected an alert", self.system.name());
        Ok(arrivals)
    }

    fn usage(&self) -> Result<Usage> {
        self.running.processes().try_fold(Usage::default(), |sum, process| Ok(sum.add(process.usage()?)))
    }

    fn usage_once_quiet(&self) -> Result<Usage> {
        thread::sleep(SETTLING);
        let mut usage = self.usage()?;
        for _ in 0..100 {
            thread::sleep(QUIET);
            let earlier = std::mem::replace(&mut usage, self.usage()?);
            if usage.cpu - earlier.cpu < QUIET / 5 {
                return Ok(usage);
            }
        }
        anyhow::bail!("{} does not come to rest", self.system.name())
    }
}
