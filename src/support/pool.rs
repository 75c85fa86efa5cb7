//! Runs tasks on several threads and hands them back in order.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use super::process::Owner;

/// Tasks in flight hold about this much at most, however many cores there are.
const MEMORY_BUDGET: usize = 64 << 20;

/// A piece of work for a [`Pool`]. It holds its own result.
pub trait Task: Send + 'static {
    /// What a thread keeps from one task to the next.
    type State: Default + Send;

    /// Does the work.
    fn run(&mut self, state: &mut Self::State);
}

/// The threads belong to the pool and end with it. The caller counts as one of them: it runs
/// tasks instead of waiting, so a pool of one thread starts none.
pub struct Pool<T: Task> {
    shared: Arc<Shared<T>>,
    state: T::State,
    threads: usize,
    started: usize,
    /// The threads that dropping the pool waits for, unless it is detached.
    workers: Option<Vec<JoinHandle<()>>>,
    /// The memory of each task in flight.
    task_memory: VecDeque<usize>,
    owner: Owner,
}

struct Shared<T> {
    queue: Mutex<Queue<T>>,
    work_added: Condvar,
    work_done: Condvar,
}

struct Queue<T> {
    waiting: VecDeque<T>,
    /// A slot for each task that has been started, oldest first.
    results: VecDeque<Option<thread::Result<T>>>,
    popped: usize,
    closed: bool,
}

impl<T: Task> Pool<T> {
    /// A pool that starts its threads as tasks come.
    pub fn new(threads: usize) -> Self {
        let (waiting, results) = (VecDeque::new(), VecDeque::new());
        let queue = Mutex::new(Queue { waiting, results, popped: 0, closed: false });
        Self {
            shared: Arc::new(Shared {
                queue,
                work_added: Condvar::new(),
                work_done: Condvar::new(),
            }),
            state: T::State::default(),
            threads,
            started: 1,
            workers: Some(Vec::new()),
            task_memory: VecDeque::new(),
            owner: Owner::current(),
        }
    }

    /// A pool whose drop leaves running tasks to end on their own. That suits tasks that may be
    /// stuck in a slow read, and only those that touch no mapped file.
    pub(crate) fn detached(threads: usize) -> Self {
        let mut pool = Self::new(threads);
        pool.workers = None;
        pool
    }

    /// After a fork the pool must be dropped, not used.
    pub(crate) fn owner(&self) -> Owner {
        self.owner
    }

    /// Whether a task should be taken out before another goes in.
    pub fn is_full(&self) -> bool {
        let depth = if self.threads == 1 { 1 } else { 2 * self.threads + 2 };
        self.task_memory.len() >= depth || self.task_memory.iter().sum::<usize>() >= MEMORY_BUDGET
    }

    /// Adds a task that holds about `memory` bytes until it is popped.
    pub fn push(&mut self, task: T, memory: usize) {
        self.task_memory.push_back(memory);
        self.shared.lock().waiting.push_back(task);
        if self.started < self.threads.min(self.task_memory.len()) {
            self.started += 1;
            let shared = Arc::clone(&self.shared);
            // If no thread can be started, the caller does the work.
            let worker =
                thread::Builder::new().name("recshard".into()).spawn(move || shared.work());
            if let Some(workers) = &mut self.workers {
                workers.extend(worker.ok());
            }
        } else if self.started > 1 {
            self.shared.work_added.notify_one();
        }
    }

    /// Drops the oldest tasks that have run, without waiting for any.
    pub(crate) fn discard_finished(&mut self) {
        while self.shared.lock().results.front().is_some_and(Option::is_some) {
            self.pop();
        }
    }

    /// The oldest task, once it has run.
    pub fn pop(&mut self) -> Option<T> {
        self.task_memory.pop_front()?;
        let mut queue = self.shared.lock();
        loop {
            if let Some(result) = queue.results.front_mut().and_then(Option::take) {
                queue.results.pop_front();
                queue.popped += 1;
                drop(queue);
                return Some(result.unwrap_or_else(|panic| resume_unwind(panic)));
            }
            queue = self.shared.run_or_wait(queue, &mut self.state, &self.shared.work_done);
        }
    }
}

impl<T: Task> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, Queue<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut state = T::State::default();
        let mut queue = self.lock();
        while !queue.closed {
            queue = self.run_or_wait(queue, &mut state, &self.work_added);
        }
    }

    fn run_or_wait<'a>(
        &'a self,
        mut queue: MutexGuard<'a, Queue<T>>,
        state: &mut T::State,
        signal: &Condvar,
    ) -> MutexGuard<'a, Queue<T>> {
        let Some(mut task) = queue.waiting.pop_front() else {
            return signal.wait(queue).unwrap_or_else(PoisonError::into_inner);
        };
        let number = queue.popped + queue.results.len();
        queue.results.push_back(None);
        drop(queue);
        let result = catch_unwind(AssertUnwindSafe(|| task.run(state))).map(|()| task);
        let mut queue = self.lock();
        let place = number - queue.popped;
        queue.results[place] = Some(result);
        self.work_done.notify_one();
        queue
    }
}

impl<T: Task> Drop for Pool<T> {
    fn drop(&mut self) {
        let workers = self.workers.take().unwrap_or_default();
        if !self.owner.is_current() {
            // A forked child has the handles, but not the threads.
            return std::mem::forget(workers);
        }
        self.shared.lock().closed = true;
        self.shared.work_added.notify_all();
        for worker in workers {
            let _ = worker.join();
        }
    }
}

/// The results of `work` on each of `items`, in order, from at most `threads` threads.
pub(crate) fn map_in_parallel<I: Sync, T: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let run = || {
        let mut results = Vec::new();
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(at) else { return results };
            results.push((at, work(item)));
        }
    };
    let mut results = thread::scope(|scope| {
        // If no thread can be started, the caller does the work.
        let start = |_| thread::Builder::new().spawn_scoped(scope, run).ok();
        let others: Vec<_> = (1..threads.min(items.len())).filter_map(start).collect();
        let mut results = run();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(at, _)| at);
    results.into_iter().map(|(_, result)| result).collect()
}

#[test]
fn no_task_is_running_once_the_pool_is_dropped() {
    struct Slow(std::sync::mpsc::Sender<()>);
    impl Task for Slow {
        type State = ();

        fn run(&mut self, (): &mut ()) {
            self.0.send(()).unwrap();
            thread::sleep(std::time::Duration::from_millis(50));
        }
    }
    let (started, receiver) = std::sync::mpsc::channel();
    let mut pool = Pool::new(3);
    (0..4).for_each(|_| pool.push(Slow(started.clone()), 0));
    receiver.recv().unwrap();
    let shared = Arc::downgrade(&pool.shared);
    drop(pool);
    assert_eq!(shared.strong_count(), 0);
}
