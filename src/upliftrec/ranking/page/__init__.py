"""Fill a page: lists under limits, facets and neighbours, which the allocator cannot solve."""
