//! Rounds of publishing through one system. Every round checks that exactly the right alerts arrived.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{
    process::{Process, loopback_bytes},
    role::{Arrival, Order},
    system::{Running, System},
    workload::Workload,
};

/// Work that was put off has begun by then.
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
    /// These include the work that is put off until after delivery, such as sealing segments.
    pub(crate) cpu: Duration,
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
        if system == System::Searched {
            trial.running.publisher.tell(&Order::Search)?;
            trial.running.publisher.answer::<Vec<u64>>()?;
        }
        Ok(Self { totals: Totals::default(), ..trial })
    }

    /// Publishes as fast as the system takes it.
    pub(crate) fn flood(&mut self, count: u64) -> Result<()> {
        let serials = self.prepare(count)?;
        let before = self.cpu()?;
        let bytes = loopback_bytes()?;
        let began = Instant::now();
        let (_, arrivals) = self.publish(&Order::Publish)?;
        self.totals.rates.push(count as f64 / began.elapsed().as_secs_f64());
        self.totals.cores.push((self.cpu()? - before).div_duration_f64(began.elapsed()));
        self.totals.cpu += self.cpu_once_quiet()? - before;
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

    fn cpu(&self) -> Result<Duration> {
        self.running.processes().map(Process::cpu).sum()
    }

    fn cpu_once_quiet(&self) -> Result<Duration> {
        thread::sleep(SETTLING);
        let mut cpu = self.cpu()?;
        for _ in 0..100 {
            thread::sleep(QUIET);
            let earlier = std::mem::replace(&mut cpu, self.cpu()?);
            if cpu - earlier < QUIET / 5 {
                return Ok(cpu);
            }
        }
        anyhow::bail!("{} does not come to rest", self.system.name())
    }
}
