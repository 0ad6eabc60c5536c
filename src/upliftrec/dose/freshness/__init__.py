"""How an item's appeal depends on the time: by its age, and by a drift of its own."""
