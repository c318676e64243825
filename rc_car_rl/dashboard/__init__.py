"""A web page that shows a run and works its car. It knows no ROS: the node brings that."""
