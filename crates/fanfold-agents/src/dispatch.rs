//! Who answers an agent: a model's API or a coding program, and the next in line when that one cannot.

use fanfold_core::{Halt, Host, Refusal, Reply, ToolCall};
use fanfold_models::{Client, Findings, Request, Route, Router, Unanswered, Wanted};
use fanfold_tools::{Access, Output};

use crate::programs::{Programs, Speaker};

pub struct Dispatch<'a> {
    roster: Roster<'a>,
    voice: Voice<'a>,
}

struct Roster<'a> {
    router: &'a Router,
    programs: &'a Programs,
    wanted: Wanted<'a>,
    access: Access,
    /// Those not yet turned to.
    routes: Vec<Route>,
}

enum Voice<'a> {
    Api(Client),
    Program(Box<Speaker<'a>>),
}

impl<'a> Dispatch<'a> {
    pub fn new(
        router: &'a Router,
        programs: &'a Programs,
        wanted: Wanted<'a>,
        access: Access,
    ) -> Result<Self, Refusal> {
        let mut roster = Roster { router, programs, wanted, access, routes: router.routes(wanted)? };
        Ok(Self { voice: roster.take_first()?, roster })
    }

    /// A program looks after its own context.
    pub fn context_tokens(&self) -> u64 {
        if let Voice::Api(client) = &self.voice { client.context_tokens() } else { u32::MAX.into() }
    }

    pub fn likely_tokens(&self, request: Request<'_>) -> u64 {
        if let Voice::Api(client) = &self.voice { client.likely_tokens(request) } else { 0 }
    }

    pub async fn ask(&mut self, request: Request<'_>, host: &dyn Host) -> Result<Reply, Unanswered> {
        let mut passed_over = None;
        loop {
            let answer = match &mut self.voice {
                Voice::Api(client) => client.ask(request, host).await,
                Voice::Program(speaker) => Box::pin(speaker.ask(request, host)).await.map_err(Unanswered::Halt),
            };
            if let (Ok(reply), Some(reason)) = (&answer, &passed_over) {
                host.notice(format!("ran on {} because the chosen model could not answer: {reason}", reply.model));
            }
            let reason = match &answer {
                _ if self.roster.routes.is_empty() => return answer,
                Err(Unanswered::Halt(Halt::Blocked(pause))) => pause.to_string(),
                Err(Unanswered::Halt(Halt::Failed(failure))) if !failure.dead_end => failure.message.clone(),
                _ => return answer,
            };
            passed_over.get_or_insert(reason);
            self.voice = self.roster.take_first().map_err(Halt::from)?;
        }
    }

    pub async fn search(&self, query: &str, host: &dyn Host) -> Result<Findings, Unanswered> {
        match &self.voice {
            Voice::Api(client) => client.search(query, host).await,
            Voice::Program(speaker) => Box::pin(speaker.search(query, host)).await.map_err(Unanswered::Halt),
        }
    }

    /// The result of a call that a program ran with a tool of its own.
    pub fn own_result(&self, call: &ToolCall) -> Option<Output> {
        if let Voice::Program(speaker) = &self.voice { speaker.own_result(call) } else { None }
    }

    /// Returns once no process is left.
    pub async fn close(&mut self) {
        if let Voice::Program(speaker) = &mut self.voice {
            Box::pin(speaker.close()).await;
        }
    }
}

impl<'a> Roster<'a> {
    /// One client serves all the APIs up to the next program.
    fn take_first(&mut self) -> Result<Voice<'a>, Refusal> {
        let route = self.routes.remove(0);
        let Some(program) = route.program.clone() else {
            self.routes.drain(..self.routes.iter().take_while(|route| route.program.is_none()).count());
            return self.router.client(Wanted { planned: Some(&route.name), ..self.wanted }).map(Voice::Api);
        };
        let last_resort = self.routes.is_empty();
        let speaker = Speaker::new(self.programs, route, program, self.access, self.wanted.stall, last_resort);
        Ok(Voice::Program(Box::new(speaker)))
    }
}
