//! The cost ceiling. Each request reserves its worst case before it is sent, so the ceiling holds whatever comes back.

use std::collections::{HashSet, VecDeque};

use fanfold_core::{Activity, Bill, CallId, CallStatus, Cost, Event, Pause};

use super::{Effect, Engine, Stage};

#[derive(Default)]
pub(super) struct Purse {
    waiting: VecDeque<Bid>,
    in_flight: HashSet<CallId>,
}

#[derive(Clone, Copy)]
pub(super) struct Bid {
    pub call: CallId,
    pub least: Cost,
    pub most: Cost,
    /// It is for a posting, which spends it on any number of requests.
    pub is_allowance: bool,
}

impl Engine {
    pub(super) fn request_money(&mut self, bid: Bid) {
        let call = bid.call;
        if self.running.get(&call).is_some_and(|running| running.intent.is_none()) {
            self.suspend_timeout(call);
            self.purse.waiting.push_back(bid);
        } else {
            self.effects.push_back(Effect::Proceed(call, None));
        }
    }

    pub(super) fn grant_money(&mut self) {
        while let (Stage::Running, Some(first)) = (&self.stage, self.purse.waiting.front()) {
            let ledger = &self.past.state.ledger;
            let left = self.settings.max_cost - ledger.spent() - ledger.reserved - ledger.allowed;
            // Requests in flight will cost less than they reserved, so it is worth waiting before settling for less.
            if first.most > left && self.money_is_out() {
                return self.announce_waits();
            }
            let affordable = self.purse.waiting.iter().position(|bid| bid.least <= left);
            match affordable.and_then(|index| self.purse.waiting.remove(index)) {
                Some(Bid { call, most, is_allowance, .. }) => {
                    let cost = if is_allowance { most.max(self.share()) } else { most }.min(left);
                    self.purse.in_flight.extend((!is_allowance).then_some(call));
                    self.run_timeout(call);
                    self.emit(if is_allowance {
                        Event::Allowed { call, cost }
                    } else {
                        Event::Reserved { call, cost }
                    });
                    self.once_durable(Effect::Proceed(call, Some(cost)));
                }
                None => self.pause(Pause::MaxCost { ceiling: self.settings.max_cost }),
            }
        }
        self.effects.extend(self.purse.waiting.drain(..).map(|bid| Effect::Proceed(bid.call, None)));
    }

    /// Says why, once for each request that waits. Those that are new stand at the back.
    fn announce_waits(&mut self) {
        let activity = Activity::Throttled { reason: "the cost ceiling has no room for another request".into() };
        let status = CallStatus::Running(activity.clone());
        let is_new = |call: &CallId| self.past.state.call(*call).is_some_and(|call| call.status != status);
        let requests = self.purse.waiting.iter().rev().filter(|bid| !bid.is_allowance);
        for call in requests.map(|bid| bid.call).take_while(is_new).collect::<Vec<_>>() {
            self.emit(Event::Progress { call, activity: activity.clone() });
        }
    }

    /// Whether a running call holds money that it will give back.
    fn money_is_out(&self) -> bool {
        let mut postings = self.past.state.postings.iter();
        !self.purse.in_flight.is_empty()
            || postings.any(|(call, posting)| posting.allowance > Cost::ZERO && self.running.contains_key(call))
    }

    /// One slot's part of what is unspent, with a part kept back for calls that need more than theirs.
    fn share(&self) -> Cost {
        let unspent = self.settings.max_cost - self.past.state.ledger.spent();
        Cost::from_nanos(unspent.nanos() / (self.settings.slots() as u64 + 1))
    }

    pub(super) fn settle_money(&mut self, call: CallId, bill: Bill) {
        self.purse.in_flight.remove(&call);
        self.emit(Event::Billed { call, bill });
    }

    pub(super) fn withdraw_request(&mut self, call: CallId) {
        if let Some(index) = self.purse.waiting.iter().position(|bid| bid.call == call) {
            self.purse.waiting.remove(index);
            self.effects.push_back(Effect::Proceed(call, None));
        }
    }

    /// An attempt that ends with a reservation open may have sent the request.
    pub(super) fn close_account(&mut self, call: CallId, model: String) {
        self.withdraw_request(call);
        if self.purse.in_flight.contains(&call) {
            self.settle_money(call, Bill { model, lost: true, ..Bill::default() });
        }
    }
}
