<launch>
  <!-- On the car. It drives as soon as the car is healthy and in autonomous mode. -->
  <arg name="run_dir" default="runs/car" description="The run to start or carry on. Bags are written here."/>
  <arg name="config" default="" description="A YAML config. Default: the run's own, or else the defaults."/>
  <arg name="set" default="" description="Changes to the config, as key=value with spaces between."/>

  <!-- The firmware holds its last command, and a new gate's first command is a stop. -->
  <node pkg="rc_car_rl" exec="safety_gate" output="screen" respawn="true">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
  </node>
  <node pkg="rc_car_rl" exec="sampler" output="screen" on_exit="shutdown">
    <param name="run_dir" value="$(var run_dir)" type="str"/>
    <param name="config" value="$(var config)" type="str"/>
    <param name="set" value="$(var set)" type="str"/>
    <param name="stop_with_parent" value="true"/>
  </node>
</launch>
