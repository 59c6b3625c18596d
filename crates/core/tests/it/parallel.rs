use std::num::NonZeroUsize;

use chferry_core::Error;
use chferry_core::parallel::in_order;
use parking_lot::Mutex;

#[test]
fn chunks_are_handed_on_in_order_up_to_the_first_failure() {
    for failing in [0, 57, 1000] {
        let mut chunks = 0..200;
        let handed_on = Mutex::new(Vec::new());
        let next = |chunk: &mut u32| Ok(chunks.next().map(|next| *chunk = next).is_some());
        let result = in_order(
            NonZeroUsize::new(4).unwrap(),
            || 0,
            next,
            |chunk, turn| {
                if *chunk >= failing {
                    return Err(Error::new(chunk.to_string()));
                }
                (0..*chunk % 5).for_each(|_| std::thread::yield_now());
                turn.wait().map(|()| handed_on.lock().push(*chunk))
            },
        );
        assert_eq!(result.err().map(|error| error.to_string()), (failing < 200).then(|| failing.to_string()));
        assert_eq!(handed_on.into_inner(), Vec::from_iter(0..failing.min(200)));
    }
}
