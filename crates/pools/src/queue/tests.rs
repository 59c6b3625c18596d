use chferry_core::Stop;

use super::*;

/// Opens the queue in `folder` for as long as `work` takes.
fn with_queue<T>(folder: &Path, work: impl FnOnce(&Queue) -> T) -> T {
    struct Stopping<'a>(&'a Stop, &'a Queue);
    impl Drop for Stopping<'_> {
        fn drop(&mut self) {
            self.0.request();
            self.1.has_work.notify_one();
        }
    }
    let (queue, stop) = (Queue::open(folder, &Context::silent()).unwrap(), Stop::default());
    std::thread::scope(|scope| {
        scope.spawn(|| queue.keep_writing(&stop));
        let _stopping = Stopping(&stop, &queue);
        work(&queue)
    })
}

fn submit(queue: &Queue, event: &str, key: Option<&str>) -> Result<(), Declined> {
    let (mut events, (sender, receiver)) = (Events::new(false, 0), std::sync::mpsc::channel());
    events.push(event.as_bytes());
    let key = key.map(|key| Key::new(key.as_bytes(), false, event.as_bytes()));
    queue.submit(events, key, move |outcome| sender.send(outcome).unwrap());
    receiver.recv().unwrap()
}

fn undelivered(queue: &Queue) -> Vec<String> {
    let (mut reader, mut offset, mut events) = (None, queue.progress().1.offset, Vec::new());
    while let Some(end) = queue.seek(&mut reader, offset).unwrap() {
        let reader = reader.as_mut().unwrap();
        while let Some(record) = reader.peek(end).unwrap() {
            events.extend(record.events().map(|event| String::from_utf8(event.into()).unwrap()));
            reader.offset = record.end;
        }
        offset = end;
    }
    events
}

#[test]
fn keys_outlive_their_events_and_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    with_queue(folder.path(), |queue| {
        for event in ["a", "b", "a"] {
            submit(queue, event, Some(event)).unwrap();
        }
        assert_eq!(undelivered(queue), ["a", "b"]);
        queue.mark_delivered(queue.progress().0);
        queue.end_segment();
        queue.tidy().unwrap();
        submit(queue, "c", Some("c")).unwrap();
    });
    with_queue(folder.path(), |queue| {
        for event in ["a", "b", "c", "d"] {
            submit(queue, event, Some(event)).unwrap();
        }
        assert_eq!(submit(queue, "other", Some("a")), Err(Declined::KeyReused));
        assert_eq!((undelivered(queue), queue.progress().0.events), (vec!["c".into(), "d".into()], 4));
    });
}

#[test]
fn a_full_queue_declines_news_and_still_knows_retries() {
    let folder = tempfile::tempdir().unwrap();
    with_queue(folder.path(), |queue| {
        queue.set_limit(Some(100));
        submit(queue, "a", Some("a")).unwrap();
        assert_eq!((submit(queue, "b", Some("b")), submit(queue, "a", Some("a"))), (Err(Declined::Full), Ok(())));
        queue.mark_delivered(queue.progress().0);
        submit(queue, "b", Some("b")).unwrap();
        assert_eq!(undelivered(queue), ["b"]);
    });
}

#[test]
fn damage_costs_only_the_record_that_it_hits() {
    let (mut random, events) = (fastrand::Rng::with_seed(3), ["aa", "bb", "cc", "dd"]);
    let folder = tempfile::tempdir().unwrap();
    with_queue(folder.path(), |queue| events.iter().for_each(|event| submit(queue, event, None).unwrap()));
    let whole = fs::read(path_of(folder.path(), 0, KIND)).unwrap();
    for round in 0..200 {
        let (mut bytes, at) = (whole.clone(), random.usize(SEGMENT_HEAD..whole.len()));
        let (hit, mut expected) = ((at - SEGMENT_HEAD) / (record::RECORD_HEAD + 6), events.to_vec());
        if random.bool() {
            bytes[at] ^= 1 << random.u8(..8);
            expected.remove(hit);
        } else {
            bytes.truncate(at);
            expected.truncate(hit);
        }
        let folder = tempfile::tempdir().unwrap();
        fs::write(path_of(folder.path(), 0, KIND), bytes).unwrap();
        if round % 40 == 0 {
            with_queue(folder.path(), |queue| submit(queue, "ee", None).unwrap());
            expected.push("ee");
        }
        assert_eq!(undelivered(&Queue::open(folder.path(), &Context::silent()).unwrap()), expected);
    }
}
