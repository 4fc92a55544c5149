//! rustc forgets lifetimes when it checks that an async block is `Send`, so these are easy to break.

use std::rc::Rc;

use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, stream};
use tower::BoxError;
use tower_hystrix::testing::{MockError, assert_counts};
use tower_hystrix::{FallbackLayer, Guard, HedgeLayer, Outcome, RetryLayer, StandardLayer};

use super::calls::{SECOND, standard};

struct Connection(Vec<String>);

impl Connection {
    fn insert<'a>(&'a mut self, row: &'a str) -> BoxFuture<'a, Result<usize, BoxError>> {
        self.0.push(row.to_owned());
        async { Ok(self.0.len()) }.boxed()
    }
}

fn length(text: &str) -> BoxFuture<'_, Result<usize, BoxError>> {
    async { Ok(text.len()) }.boxed()
}

#[tokio::test(start_paused = true)]
async fn futures_that_borrow_can_be_awaited_and_joined_in_a_spawned_task() {
    let (db, guard) = standard(8);
    let task = tokio::spawn(async move {
        let (mut connection, row) = (Box::new(Connection(Vec::new())), String::from("ada"));
        guard.run(Connection::insert(&mut connection, &row)).await.unwrap();
        let (rows, word, boxed) = tokio::join!(
            guard.run(connection.insert(&row)),
            guard.run(async { Err::<&'static str, _>("down") }).fallback(async |_| Ok("guest")),
            guard.run(async { anyhow::Ok(Box::new(row.len()) as Box<dyn ToString + Send>) }),
        );
        assert_eq!((rows.unwrap(), word.unwrap(), &*boxed.unwrap().to_string()), (2, "guest", "3"));
        let all = try_join_all(connection.0.iter().map(|row| guard.run(length(row)))).await.unwrap();
        let buffered = stream::iter(0..2).map(|end| guard.run(length(&row[..end]))).buffered(2).count().await;
        (all, buffered)
    });
    assert_eq!(task.await.unwrap(), (vec![3, 3], 2));
    assert_counts(&db, &[(Outcome::Success, 7), (Outcome::Failure, 1)]);
}

#[tokio::test(start_paused = true)]
async fn closures_that_borrow_can_be_joined_through_a_deep_stack_in_a_field() {
    #[derive(Clone)]
    struct App {
        db: Guard<(RetryLayer, HedgeLayer, StandardLayer)>,
    }
    let (db, _) = standard(8);
    let app = App { db: Guard::new((RetryLayer::new(&db), HedgeLayer::new(&db), StandardLayer::new(&db, 8, SECOND))) };
    let names = Guard::new((FallbackLayer::value(&db, "guest"), StandardLayer::new(&db, 8, SECOND)));
    let task = tokio::spawn(async move {
        let row = String::from("ada");
        let (first, second, name) = tokio::join!(
            app.db.run_with(|| length(&row)),
            app.db.run_with(async || length(&row).await).fallback(async |_| Ok(row.len())),
            names.run(async { Err(BoxError::from(&*row)) }),
        );
        (first.unwrap(), second.unwrap(), name.unwrap())
    });
    assert_eq!(task.await.unwrap(), (3, 3, "guest"));
}

#[tokio::test(start_paused = true)]
async fn call_outlives_its_guard_and_need_not_be_send() {
    let call = standard(1).1.run(length("ada"));
    assert_eq!(tokio::spawn(call).await.unwrap().unwrap(), 3);
    let local = Rc::new(7);
    assert_eq!(*standard(1).1.run(async { Ok::<_, MockError>(local.clone()) }).await.unwrap(), 7);
}
