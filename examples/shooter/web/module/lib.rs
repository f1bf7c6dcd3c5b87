//! The shooter's rules, for the browser. Only a server seats bots.

greenroom_web::export_game!(shooter::game(0));
