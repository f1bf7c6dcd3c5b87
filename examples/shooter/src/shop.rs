//! Gold and items.

use greenroom::{Error, Owner, Result, Soul, World};

use crate::shooter::{Inventory, Item, Receipt};

pub const FIRST_GOLD: u32 = 100;
pub const PRICE: u32 = 40;
const BOUNTY: u32 = 25;
/// The code with which a buyer who lacks the gold is refused.
pub const TOO_DEAR: u32 = 1;

pub fn sell(world: &mut World, buyer: &Soul, item: Item) -> Result<Receipt> {
    let Some(body) = buyer.body() else {
        return Err(Error::Refused("only a soldier can buy".into()));
    };
    world
        .entity_mut(body)?
        .update(|inventory: &mut Inventory| {
            if inventory.gold < PRICE {
                let text = format!("it costs {PRICE} gold");
                return Err(Error::RefusedWith {
                    code: TOO_DEAR,
                    text,
                });
            }
            inventory.gold -= PRICE;
            inventory.items.push(item.into());
            Ok(Receipt {
                gold_left: inventory.gold,
            })
        })?
}

/// Takes one such item out, and says whether there was one.
pub fn use_up(inventory: &mut Inventory, item: Item) -> bool {
    let Some(at) = inventory.items().position(|held| held == item) else {
        return false;
    };
    inventory.items.remove(at);
    true
}

pub fn pay_bounty(world: &mut World, killer: Owner) -> Result {
    let Some(body) = world.soul(killer).and_then(Soul::body) else {
        return Ok(());
    };
    world
        .entity_mut(body)?
        .update(|it: &mut Inventory| it.gold += BOUNTY)
}
