from counterd.base.folders import Listing, list_folder, paths_below

__all__ = ["Listing", "list_folder", "paths_below"]
