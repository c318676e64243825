"""The only importer of rclpy: RosCar and the nodes."""
