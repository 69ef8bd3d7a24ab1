//! The connection to an agent, with all that it sends in one queue.

use std::{io, time::Duration};

use agent_client_protocol::{
    Agent, Client, Error, Lines, UntypedMessage,
    v1::{
        ConnectionTo, Responder,
        schema::{AgentRequest, SessionNotification, SessionUpdate},
    },
};
use futures_util::{sink, stream};
use tokio::{
    sync::{mpsc::UnboundedSender, oneshot},
    task::JoinSet,
};

use super::{lending::Loan, qwen};

pub enum Message {
    Update(Box<SessionUpdate>),
    Request(Box<AgentRequest>, Responder),
    Loan(Loan),
    Retrying { reason: String, wait: Duration },
    Ended(Result<super::turn::TurnEnd, Error>),
    Closed,
}

pub struct Link {
    pub agent: ConnectionTo<Agent>,
    _driver: JoinSet<()>,
}

impl Link {
    /// `None` if the agent has gone already.
    pub async fn over(lines: fanfold_tools::Lines, inbox: UnboundedSender<Message>) -> Option<Self> {
        let fanfold_tools::Lines { to, mut from } = lines;
        let outgoing = sink::unfold(to, async |to, line| to.send(line).map(|()| to).map_err(io::Error::other));
        let incoming = stream::poll_fn(move |context| from.poll_recv(context).map(|line| line.map(Ok)));
        let [updates, extras, requests] = [(); 3].map(|()| inbox.clone());
        let (connected, agent) = oneshot::channel();
        let connection = Client
            .v1()
            .on_receive_notification(
                async move |notification: SessionNotification, _| {
                    let _ = updates.send(Message::Update(Box::new(notification.update)));
                    Ok(())
                },
                agent_client_protocol::on_receive_notification!(),
            )
            .on_receive_notification(
                async move |notification: UntypedMessage, _| {
                    if let Some(message) = qwen::retrying(&notification) {
                        let _ = extras.send(message);
                    }
                    Ok(())
                },
                agent_client_protocol::on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: AgentRequest, responder, _| {
                    let _ = requests.send(Message::Request(Box::new(request), responder));
                    Ok(())
                },
                agent_client_protocol::on_receive_request!(),
            )
            .connect_with(Lines::new(outgoing, incoming), async |agent: ConnectionTo<Agent>| {
                let _ = connected.send(agent.clone());
                agent.incoming_closed().await;
                Ok(())
            });
        let mut driver = JoinSet::new();
        driver.spawn(async move {
            let _ = connection.await;
            let _ = inbox.send(Message::Closed);
        });
        Some(Self { agent: agent.await.ok()?, _driver: driver })
    }
}
