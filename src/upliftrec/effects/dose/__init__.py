"""Dose curves: what a category's share does, found by comparing each user with themselves."""
