//! The Directory actor: takes the Sentinel's questions to the store, and carries letters between worlds.

use std::{collections::BTreeMap, rc::Rc, sync::Arc, time::Duration};

use actix::{Actor, ActorContext, AsyncContext, Context, StreamHandler};
use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::OptionFuture,
    stream::{self, LocalBoxStream},
};
use prost::Message;
use tokio::{
    sync::mpsc::{self, error::TrySendError},
    task::JoinHandle,
    time::Instant,
};

use super::registrar::Registrar;
use crate::actors::net::Batch;
use crate::actors::server::Switchboard;
use crate::actors::supervisor;
use crate::error::{Error, Result};
use crate::mail::{
    Issue, Issued, Located, Redeem, Redeemed, Redirect, ToDirectory, ToSentinel, ToWorld, Venue,
    WorldMessage, encode, located,
};
use crate::post::Post;
use crate::reason::Reason;

/// The letters that may wait to be sent, and the questions that may wait to be read.
const MAX_WORLD_MESSAGES: usize = 4_096;
const MAX_QUESTIONS: usize = 65_536;
/// How long it is trusted that a world is where it was.
const ROUTE_LIFE: Duration = Duration::from_secs(1);

pub(crate) struct Postbox {
    questions: mpsc::Sender<Question>,
    letters: mpsc::Sender<WorldMessage>,
}

enum Question {
    Post(Box<ToDirectory>),
    /// The server stops, and waits until this is dropped.
    Leave(Arc<Batch>),
}

pub(crate) struct Mail(mpsc::Receiver<Question>, mpsc::Receiver<WorldMessage>);

impl Postbox {
    pub fn new() -> (Self, Mail) {
        let ((questions, asked), (letters, posted)) = (
            mpsc::channel(MAX_QUESTIONS),
            mpsc::channel(MAX_WORLD_MESSAGES),
        );
        (Self { questions, letters }, Mail(asked, posted))
    }

    pub fn post(&self, mail: ToDirectory, board: &Switchboard) {
        match mail {
            ToDirectory::WorldMessage(letter) => {
                if let Err(TrySendError::Full(letter)) = self.letters.try_send(letter) {
                    board.tell_world(
                        &letter.from,
                        ToWorld::Undelivered(format!(
                            "{MAX_WORLD_MESSAGES} events for other nodes wait already"
                        )),
                    );
                }
            }
            question => match self.questions.try_reserve() {
                Ok(room) => room.send(Question::Post(question.into())),
                Err(_) => {
                    board.deliver(&mut Vec::from_iter(failure(&question).map(Post::Sentinel)))
                }
            },
        }
    }

    pub fn leave(&self, guard: Arc<Batch>) {
        drop(self.questions.try_send(Question::Leave(guard)));
    }
}

pub(super) struct Directory {
    registrar: Rc<Registrar>,
    renewal: Option<JoinHandle<()>>,
}

impl Directory {
    pub fn run(
        registrar: Registrar,
        Mail(mut questions, outgoing): Mail,
        incoming: LocalBoxStream<'static, Bytes>,
    ) {
        let registrar = Rc::new(registrar);
        let directory = Self {
            registrar: registrar.clone(),
            renewal: None,
        };
        directory.spawn(send_world_messages(registrar.clone(), outgoing));
        let mut context = Context::new();
        context.add_stream(stream::poll_fn(move |task| questions.poll_recv(task)));
        context.add_stream(
            incoming.filter_map(|bytes| std::future::ready(WorldMessage::decode(bytes).ok())),
        );
        supervisor::start(context, directory, registrar.board.ends_with("Directory"));
    }

    /// Somebody waits for each of its tasks, and would wait for ever if one died.
    fn spawn(&self, task: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
        supervisor::spawn(task, self.registrar.board.ends_with("Directory"))
    }
}

impl Actor for Directory {
    type Context = Context<Self>;
}

impl StreamHandler<WorldMessage> for Directory {
    fn handle(&mut self, letter: WorldMessage, _: &mut Context<Self>) {
        self.registrar
            .board
            .tell_world(&letter.to.clone(), ToWorld::WorldMessage(letter));
    }
}

impl StreamHandler<Question> for Directory {
    fn handle(&mut self, question: Question, context: &mut Context<Self>) {
        let registrar = self.registrar.clone();
        match question {
            Question::Post(question) => {
                let ToDirectory::Census(census) = *question else {
                    return drop(self.spawn(answer(registrar, *question)));
                };
                registrar.take_stock(&census);
                if self.renewal.as_ref().is_none_or(JoinHandle::is_finished) {
                    self.renewal =
                        Some(self.spawn(async move { _ = logged(registrar.renew(census).await) }));
                }
            }
            Question::Leave(guard) => {
                let renewal = self.renewal.take();
                self.spawn(async move {
                    OptionFuture::from(renewal).await;
                    logged(registrar.leave().await);
                    drop(guard);
                });
                context.stop();
            }
        }
    }
}

fn logged<T>(result: Result<T>) -> Option<T> {
    result
        .inspect_err(|error| tracing::warn!(%error, "the cluster's directory failed"))
        .ok()
}

/// The answer to a question that the store cannot be asked.
fn failure(question: &ToDirectory) -> Option<ToSentinel> {
    Some(match question {
        ToDirectory::Locate(locate) => {
            let place = Some(located::Place::Nowhere(
                Reason::no_directory().kill_session(),
            ));
            ToSentinel::Located(Located {
                venue: locate.venue.clone(),
                place,
            })
        }
        ToDirectory::Issue(issue) => ToSentinel::Issued(Issued {
            peer: issue.peer,
            transfer: issue.transfer,
            redirect: None,
        }),
        ToDirectory::Redeem(redeem) => ToSentinel::Redeemed(Redeemed {
            peer: redeem.peer,
            ticket: None,
        }),
        ToDirectory::Census(_) | ToDirectory::WorldMessage(_) => return None,
    })
}

async fn answer(registrar: Rc<Registrar>, question: ToDirectory) {
    let failure = failure(&question);
    let answer = match question {
        ToDirectory::Locate(locate) => {
            let place = registrar.locate(&locate).await;
            place.map(|place| {
                ToSentinel::Located(Located {
                    venue: locate.venue,
                    place: Some(place),
                })
            })
        }
        ToDirectory::Issue(Issue {
            peer,
            ticket,
            redirect,
            transfer,
        }) => registrar.issue(&ticket).await.map(|ticket| {
            ToSentinel::Issued(Issued {
                peer,
                transfer,
                redirect: Some(Redirect { ticket, ..redirect }),
            })
        }),
        ToDirectory::Redeem(Redeem { peer, ticket }) => registrar
            .redeem(&ticket)
            .await
            .map(|ticket| ToSentinel::Redeemed(Redeemed { peer, ticket })),
        ToDirectory::Census(_) | ToDirectory::WorldMessage(_) => return,
    };
    registrar.board.deliver(&mut Vec::from_iter(
        logged(answer).or(failure).map(Post::Sentinel),
    ));
}

/// One at a time, which keeps their order.
async fn send_world_messages(registrar: Rc<Registrar>, mut letters: mpsc::Receiver<WorldMessage>) {
    let mut routes = BTreeMap::<String, (String, Instant)>::new();
    while let Some(letter) = letters.recv().await {
        routes.retain(|_, (_, found)| found.elapsed() < ROUTE_LIFE);
        let sending = async {
            if !routes.contains_key(&letter.to) {
                let (holder, _) = registrar
                    .holder(&Venue {
                        is_hub: false,
                        name: letter.to.clone(),
                    })
                    .await?;
                let holder = holder
                    .filter(|holder| holder.id != registrar.id())
                    .ok_or_else(|| Error::from(Reason::no_world(&letter.to)))?;
                routes.insert(letter.to.clone(), (holder.id, Instant::now()));
            }
            registrar
                .store
                .send(&routes[&letter.to].0, encode(&letter))
                .await
        };
        if let Err(error) = sending.await {
            registrar
                .board
                .tell_world(&letter.from, ToWorld::Undelivered(error.to_string()));
        }
    }
}
